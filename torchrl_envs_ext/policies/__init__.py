"""Ready networks and policies for Melting Pot, and their checkpoints."""
