"""Frontends turn a model into MLIR, targets compile and run it, and a config pairs one of each."""

from harness.backends.config import Config, get_config, load_configs, select_configs

__all__ = ["Config", "get_config", "load_configs", "select_configs"]
