"""Find the maximum of a marginal likelihood."""
