"""Journeys through the real lab. Each file or folder here is one, and starts from a reset."""
