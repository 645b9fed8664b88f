"""The Compose stack on the node: its files and its container."""
