"""Predicting a profile's VRAM and RAM from its model's header."""
