"""Op-coverage and regression tests for ML compilers."""

import os

# onnxruntime sends usage events over the network unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
