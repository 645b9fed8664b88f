"""Pulling or building the Docker image of a release."""
