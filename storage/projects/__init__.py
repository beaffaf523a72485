"""Projects: their limits, their tokens, and who did what in them."""
