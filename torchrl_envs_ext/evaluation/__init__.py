"""Evaluation by Melting Pot's protocol, and a ready policy to train for it."""
