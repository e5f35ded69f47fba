"""From clean rows and formulas to blocks. Lower layers trust what this one gives them."""
