"""Reading and running a video whose graph has state: its pure, ordered and render stages."""
