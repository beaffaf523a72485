"""Statistics and features: from an image to numbers and points."""
