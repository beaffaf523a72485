"""The compiler's passes. Each is a pure function that notes what it did in the journal."""
