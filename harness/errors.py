"""The public names of the errors that are written for users. They are defined in `harness.core.errors`."""

from harness.core.errors import LoadError, SkipCase, UsageError

__all__ = ["LoadError", "SkipCase", "UsageError"]
