"""Each kind of model as a problem to solve: its estimate, or an error in the user's terms."""
