"""`mlereg.maximize`: any hand-written log-likelihood."""
