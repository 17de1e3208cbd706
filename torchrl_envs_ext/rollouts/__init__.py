"""Stacks a run of steps without copies: what `env.rollout` and our `Collector` share."""
