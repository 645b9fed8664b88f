"""What llamaops decides, tested by its outcomes on the simulated node, with default settings."""
