"""Shaped rewards, and social measures of the true ones."""
