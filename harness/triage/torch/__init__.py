"""PyTorch programs as specimens."""
