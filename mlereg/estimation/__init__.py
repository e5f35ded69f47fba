"""Find a regression's maximum: starts, climb, classify."""
