"""Inventory, profiles, roles and templates, read into checked and frozen values."""
