"""IREE as a target: its compiler, its runtime and the config files of iree-test-suites."""
