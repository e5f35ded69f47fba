"""Quantities of the predictive distribution, their uncertainty, and effects on them."""
