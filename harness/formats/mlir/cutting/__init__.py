"""Cutting an MLIR module down, for triage."""
