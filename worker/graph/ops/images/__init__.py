"""Colour, filters, geometry and drawing: from an image to an image."""
