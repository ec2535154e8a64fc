"""The built-in backends, and the configs that name them. Each owns its files, flags and error texts."""

from harness.backends.config import get_config, load_configs, select_configs
from harness.core.config import Config

__all__ = ["Config", "get_config", "load_configs", "select_configs"]
