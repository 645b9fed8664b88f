"""Releases: a Compose file, a `.env`, an image and a model, changed as one."""
