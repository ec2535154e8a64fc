"""The forms of IR in a lowered module: what a compiler is asked to do, whichever op it comes from."""

from __future__ import annotations

import re

from harness.lowering.lowered import Lowered

_OP = re.compile(r"= ([a-z]+\.\w+) .*?(?:(?<=[ x<])(i1|[if]\d+|bf16)>*)?(?: \{)?$", re.MULTILINE)
_GENERIC = re.compile(r"indexing_maps = \[(.*?)\], iterator_types = \[(.*?)\]")
_MAP = re.compile(r"\((.*?)\) -> \((.*?)\)>")
_KERNEL = re.compile(r"= linalg\.(?!fill|index)")


def forms_of(lowered: Lowered) -> tuple[list[str], int]:
    """The forms, and the number of kernels. A form is an op on an element type, or a kind of loop nest."""
    text = lowered.module.operation.get_asm(
        large_elements_limit=0, use_local_scope=True, assume_verified=True
    )
    forms = {" ".join(found) for found in _OP.findall(text)}
    for maps, loops in _GENERIC.findall(text):
        nest = "".join(dict.fromkeys(word[0] for word in re.findall(r"\w+", loops)))
        forms.update(f"loops {nest} {_access(*pair)}" for pair in _MAP.findall(maps))
    return sorted(forms), len(_KERNEL.findall(text))


def _access(loops: str, indices: str) -> str:
    used = re.findall(r"d\d+", indices)
    if "+" in indices or "*" in indices:
        return "window"
    if used != sorted(used):
        return "transposed"
    return "plain" if indices == loops else "broadcast"
