"""Questions that are answered from rows alone, wherever they come from."""
