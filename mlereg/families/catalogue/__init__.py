"""The families themselves."""
