"""Sum row derivatives over blocks, and find the maximum of the sum."""
