"""Where two jobs disagree. It works on rows, wherever they come from, and needs no runtime."""
