"""The distribution of what is observed."""
