"""Small driving envs, one for each generation of the Gym API. No CARLA server can run here."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

CONTROLS = spaces.Dict(
    steer=spaces.Box(-1, 1, ()), throttle=spaces.Box(0, 1, ()), brake=spaces.Box(0, 1, ())
)


class OldStyle:
    """Shaped like DI-drive's CARLA env: no spaces, `reset(**params)`, four values."""

    observation_space = action_space = spaces.Dict({})

    def __init__(self):
        self.resets, self.controls, self.closed = [], [], False

    def seed(self, seed):
        self.rng = np.random.default_rng(seed)

    def reset(self, **params):
        if params.get("town") == "Atlantis":
            raise RuntimeError("no such town")
        self.resets.append(params)
        self.params, self.tick = params, 0
        return self.look()

    def look(self):
        self.image = self.rng.integers(256, size=(6, 8, 3), dtype=np.uint8)
        return {"birdview": self.image, "state": {"speed": 0.5 * self.tick}, "tick": self.tick}

    def step(self, control):
        self.controls.append(control)
        self.tick += 1
        done = self.tick == self.params.get("length", 3)
        info = dict.fromkeys(self.params.get("flags", ["success"]), done)
        return self.look(), 0.5 * self.tick, done, info

    def render(self, mode="human"):
        return self.image if mode == "rgb_array" else None

    def close(self):
        self.closed = True


class NewStyle(gym.Env):
    observation_space = spaces.Box(0, 255, (6, 8, 3), np.uint8)
    action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.options, self.tick = options, 0
        return self.look(), {}

    def look(self):
        self.image = self.np_random.integers(256, size=(6, 8, 3), dtype=np.uint8)
        return self.image

    def step(self, action):
        assert self.action_space.contains(action)
        self.tick += 1
        crashed = self.tick == 4
        return self.look(), float(action), crashed, False, {"crashed": crashed}

    def render(self):
        return None
