"""Summaries and plots. Nothing here computes a statistic."""
