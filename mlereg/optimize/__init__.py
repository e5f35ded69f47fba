"""Maximise any objective, and decide whether a point is a maximum."""
