"""The density. `log_odds.py` is its one entrance, with plain torch and compiled kernels behind it."""
