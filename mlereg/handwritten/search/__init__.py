"""Maximise a function of which only the values are sure to be known."""
