"""The `torchrl-envs` command."""
