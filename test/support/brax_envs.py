"""Small Brax envs, which compile quickly."""

import jax
import jax.numpy as jnp
from brax import envs


class Fuse(envs.Env):
    """Observes a random label and its age, pays its age, and ends on a positive action."""

    observation_size, action_size, backend = 2, 1, "none"

    def reset(self, rng):
        obs = jnp.array([jax.random.uniform(rng), 0.0])
        info = {"rng": rng, "key": jax.random.wrap_key_data(rng), "old": False}
        return envs.State(None, obs, 0.0, 0, {"push": 0.0}, info)

    def step(self, state, action):
        obs = state.obs.at[1].add(1)
        state.metrics.update(push=action[0])
        state.info.update(old=obs[1] > 1)
        return state.replace(obs=obs, reward=obs[1], done=action[0] > 0)


class Tank(envs.Env):
    """A hidden level halves and gains the action squared. It is paid, and seen doubled.

    The episode ends on an action above 2. `noise` is drawn anew in every frame.
    """

    observation_size, action_size, backend = 1, 1, "none"

    def __init__(self, leak=0.5):
        self._leak = leak

    def reset(self, rng):
        level, key = jax.random.uniform(rng), jax.random.wrap_key_data(rng)
        return envs.State(level, 2 * level[None], 0.0, 0.0, {"noise": 0.0}, {"key": key})

    def step(self, state, action):
        level = self._leak * state.pipeline_state + action[0] ** 2
        key, draw = jax.random.split(state.info["key"])
        metrics = {"noise": jax.random.uniform(draw)}
        return envs.State(level, 2 * level[None], level, action[0] > 2, metrics, {"key": key})
