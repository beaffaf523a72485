"""Starts an export in any format, signs links to one, and writes the annotated formats."""
