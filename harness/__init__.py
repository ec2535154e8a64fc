"""Op-coverage and regression tests for ML compilers."""
