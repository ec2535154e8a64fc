"""Lists of expected failures, `<folder>/<suite>/<config>.toml`: judging results, and updating."""

from harness.xfail.expectations import Expectations, Verdict

__all__ = ["Expectations", "Verdict"]
