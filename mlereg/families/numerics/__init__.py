"""Special functions, differences and quadrature."""
