"""Runs inside the runtime: standard library, numpy and the runtime's own packages only, Python 3.10+."""
