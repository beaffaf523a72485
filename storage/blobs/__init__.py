"""Content that is stored by its digest: artifacts, uploads, models and graphs."""
