"""A reader for each form in which people keep their labels."""
