"""Has PyTorch take transformers' key-value caches and output classes for containers of tensors."""

from __future__ import annotations

import pkgutil
import re
import sys
import zipfile
from pathlib import Path

from torch.utils import _pytree as pytree

from harness.core.errors import LoadError

_SAVED_TYPE = re.compile(rb'\\"type\\": \\"(transformers\.[\w.:]+)\\"')


def register_dynamic_cache() -> None:
    """If the code that is about to be exported can have one. It flattens to its keys and then its values."""
    caches = sys.modules.get("transformers.cache_utils")
    if caches and caches.DynamicCache not in pytree.SUPPORTED_NODES:
        from transformers.integrations.executorch import register_dynamic_cache_export_support

        register_dynamic_cache_export_support()


def register_saved_types(path: Path) -> None:
    """Those of transformers that a `.pt2` file takes or gives. Raises LoadError."""
    with zipfile.ZipFile(path) as archive:
        programs = [archive.read(name) for name in archive.namelist() if re.search(r"models/.*\.json$", name)]
    for name in sorted({name.decode() for program in programs for name in _SAVED_TYPE.findall(program)}):
        try:
            kind = pkgutil.resolve_name(name)  # an output class registers itself on import
        except (ImportError, AttributeError) as error:
            raise LoadError(f"takes or gives a {name}, which needs transformers: {error}") from None
        if name in pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE:
            continue
        # transformers has two ways to flatten a cache, each with its own spelling of the name.
        if kind in pytree.SUPPORTED_NODES:
            pytree._deregister_pytree_node(kind)
        if ":" in name:
            from transformers.exporters.exporter_dynamo import register_pytree_node

            register_pytree_node(kind)
        else:
            register_dynamic_cache()
