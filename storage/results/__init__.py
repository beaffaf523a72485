"""Result rows, and the index that filters them."""
