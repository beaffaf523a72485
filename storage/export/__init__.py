"""Writers of result rows, a module for each format. `scheduler.exporting` chooses among them."""
