"""Brax, batched and compiled in JAX."""
