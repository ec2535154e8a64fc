"""Cases that are drawn from a seed, for `harness fuzz`. docs/fuzz.md says how."""
