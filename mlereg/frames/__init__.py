"""Read the user's tables: one representation for each kind of column, and aligned rows."""
