"""Covariances, tests and intervals, written once for regressions and hand-written likelihoods."""
