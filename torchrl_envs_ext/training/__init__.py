"""PPO for Melting Pot: `train` and its parts."""
