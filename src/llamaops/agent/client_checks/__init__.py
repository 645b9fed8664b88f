"""Checks that ask what clients ask: tool calls, streams, schemas, images and more."""
