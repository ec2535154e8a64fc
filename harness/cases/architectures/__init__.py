"""Models that are discovered in the installed packages, shrunk, and given seeded weights."""
