"""Profiles: `.env` files that say how llama-server runs."""
