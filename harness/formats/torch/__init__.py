"""PyTorch programs. Importing this package, and its handles, does not import torch."""
