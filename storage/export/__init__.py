"""Writers of result rows, a module for each format. `schema.export_formats` lists them."""
