"""Crafter, the open-world survival benchmark."""
