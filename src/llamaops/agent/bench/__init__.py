"""Measuring a server's speed, with a probe before, between and after."""
