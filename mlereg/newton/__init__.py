"""Newton's method in a trust region, for any objective."""
