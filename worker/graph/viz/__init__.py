"""Shows a planned graph as text, DOT or SVG. In each, a user's names stay text."""
