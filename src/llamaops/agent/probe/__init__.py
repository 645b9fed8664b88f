"""Gathering evidence about a server, and naming its state."""
