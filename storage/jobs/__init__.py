"""Jobs, their states, and what a change of state writes with it."""
