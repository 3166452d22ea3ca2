"""Cost tables, losses and decision rules."""
