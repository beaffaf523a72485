"""The first step: from a chunk's sources to decoded items."""
