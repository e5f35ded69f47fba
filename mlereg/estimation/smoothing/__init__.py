"""Choose how much each smooth is penalised."""
