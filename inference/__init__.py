"""The studies behind every figure in the docs. Run one with `python -m inference.<name>`."""
