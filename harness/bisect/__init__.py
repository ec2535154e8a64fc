"""What broke a case: a flag, a release, a pass or a commit. docs/bisect.md describes how each is found."""
