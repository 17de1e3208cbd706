"""Melting Pot's whole benchmark: training on each substrate, scoring, and the report."""
