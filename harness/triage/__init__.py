"""From a failing model to the few ops that the failure needs. docs/triage.md describes how."""

from harness.triage.checks import Budget
from harness.triage.finding import Finding, Status
from harness.triage.investigation import Options, triage

__all__ = ["Budget", "Finding", "Options", "Status", "triage"]
