"""Design matrices, their bases, and factors of positive definite matrices."""
