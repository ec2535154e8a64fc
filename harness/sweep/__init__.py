"""What `harness sweep` adds to the runner: a memory budget, resuming, and other machines."""
