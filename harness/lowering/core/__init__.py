"""Types, the tensor value, and the primitives that the ONNX and ATen rules share.

See docs/internals/importers.md.
"""

# First, since the modules that its methods call import it in turn.
from harness.lowering.core import tensor as tensor
