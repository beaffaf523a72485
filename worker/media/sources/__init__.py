"""From a source's name to its bytes: on disk, in an archive or behind a URL."""
