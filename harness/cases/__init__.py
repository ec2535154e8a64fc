"""Test cases, and finding them in suites, folders and files. Importing this loads neither onnx nor torch."""

from harness.cases.discovery import Selection, discover
from harness.cases.suite import suite_folders
from harness.core.options import VARIANTS, CaseOptions

__all__ = ["VARIANTS", "CaseOptions", "Selection", "discover", "suite_folders"]
