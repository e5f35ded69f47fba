"""Reproduce the R analysis of the turnout data: ``python -m mlereg.replicate``."""
