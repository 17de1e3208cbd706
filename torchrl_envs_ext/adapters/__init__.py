"""Melting Pot for other libraries."""
