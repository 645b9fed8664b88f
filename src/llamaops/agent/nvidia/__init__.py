"""NVIDIA's driver and container toolkit on a machine: what is there, and what suits the card."""
