"""The parts of the service, and the commands that start and check them."""
