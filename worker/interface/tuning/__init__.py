"""For `skerry tune`: what a machine offers, a sample of the inputs, and a trial on it."""
