"""Sum row derivatives over blocks of rows."""
