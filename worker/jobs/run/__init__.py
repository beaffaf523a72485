"""The second step: from decoded items to rows."""
