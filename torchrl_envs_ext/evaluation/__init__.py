"""Evaluation by Melting Pot's protocol, cross-play and Schelling diagrams."""
