"""Run as a program, so that the controller imports none of these packages: stores what each one has."""

from __future__ import annotations

import importlib
import json
import sys

from harness.cases.architectures.recipes import PACKAGES
from harness.cases.architectures.source import store
from harness.core.text import one_line


def families_of(package: str) -> dict[str, str] | str:
    try:
        return dict(importlib.import_module(PACKAGES[package]).families())
    except Exception as error:  # as when torchvision was built for another torch
        return f"{package} cannot be imported: {one_line(f'{type(error).__name__}: {error}', 300)}"


if __name__ == "__main__":
    for key in sys.argv[1:]:
        store().write(key, json.dumps(families_of(key.partition(".")[0])).encode())
