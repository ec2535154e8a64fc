"""The backend of a config that names none: a frontend makes MLIR, and a target compiles and runs it."""
