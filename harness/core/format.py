"""The format seam: which files and folders hold cases. What a model can do is in `case.Model`."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from pathlib import Path

from harness.core.case import Case
from harness.core.options import CaseOptions
from harness.core.plugins import FORMATS, BrokenPlugin, blaming_plugin, load_plugin, plugin_names
from harness.core.text import one_line


class Format(ABC):
    """Register a subclass under the entry point group `harness.formats`. Keep its module quick to import."""

    suffixes: tuple[str, ...] = ()  # of its files, in lower case and with the dot
    main_file = ""  # a folder whose only case is a file of this name is itself that case

    def takes_file(self, path: Path) -> bool:
        return path.name.lower().endswith(self.suffixes)

    def takes_folder(self, names: Collection[str]) -> bool:
        """Whether a folder with entries of these names is one case."""
        return False

    def stored_outputs(self, names: Sequence[str]) -> Sequence[str]:
        """Those of a folder's entries that look like expected outputs, which a single file's case ignores."""
        return ()

    @abstractmethod
    def cases(self, path: Path, id: str, options: CaseOptions) -> Sequence[Case]:
        """The case in a file or folder, with this id, or several with ids under it. Reads no model yet."""

    def companions(self, path: Path) -> Iterable[Path]:
        """The other files that loading the file at `path` reads, such as its weights."""
        return ()

    def facets_allowed(self, ops: Collection[str]) -> dict[str, list[str]]:
        """All that could be tried by cases like those that tried `ops`. Empty if none is this format's."""
        return {}


@cache
def formats() -> list[Format]:
    """In the order of their names. The first that takes a file or folder gets it."""
    found = []
    for name in plugin_names(FORMATS):
        try:
            found.append(load_format(name))
        except BrokenPlugin as error:
            print(f"warning: {one_line(str(error))}; its files are not found", file=sys.stderr)
    return found


def load_format(name: str) -> Format:
    kind = load_plugin(FORMATS, name)
    if not (isinstance(kind, type) and issubclass(kind, Format)):
        raise BrokenPlugin(f"the plug-in '{name}' in {FORMATS} is no subclass of harness.plugins.Format")
    with blaming_plugin(f"'{name}' cannot be set up"):
        return kind()
