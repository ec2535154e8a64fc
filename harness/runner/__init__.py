"""The engine: runs cases on configs in isolated workers. docs/python.md describes this API."""

from harness.runner.messages import Evaluation, Task
from harness.runner.pool import Pool
from harness.runner.settings import Settings

__all__ = ["Evaluation", "Pool", "Settings", "Task"]
