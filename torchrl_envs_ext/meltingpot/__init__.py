"""DeepMind's Melting Pot, on the direct engine path."""
