"""Parse formulas and evaluate their expressions."""
