"""The public names for reading a run's folder. They are defined in `harness.core.results`."""

from harness.core.results import Outcome, Result, Run, RunInfo, Stage, read_run

__all__ = ["Outcome", "Result", "Run", "RunInfo", "Stage", "read_run"]
