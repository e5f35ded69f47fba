"""The likelihood with normal random effects integrated out."""
