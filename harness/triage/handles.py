"""The cases in which candidates travel to a worker."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.core.case import Subject
from harness.formats.onnx.handles import InMemoryOnnxCase
from harness.formats.torch.handles import TorchCase


class CompileOnlyOnnxCase(InMemoryOnnxCase):
    """For a model that no reference runs, which would otherwise stop before the compiler."""

    def load(self) -> Subject:
        return self.read()


@dataclass(frozen=True, kw_only=True)
class InMemoryTorchCase(TorchCase):
    """The bytes of a `.pt2` file, loaded just as that file will be."""

    archive: bytes

    def read(self) -> Subject:
        from harness.formats.torch.archives import load_archive

        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path = Path(folder, "candidate.pt2")
            path.write_bytes(self.archive)
            return load_archive(path, {}, {}, 0)
