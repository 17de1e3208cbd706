"""Small driving envs, one for each generation of the Gym API. No CARLA server can run here."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

CONTROLS = spaces.Dict(
    steer=spaces.Box(-1, 1, ()), throttle=spaces.Box(0, 1, ()), brake=spaces.Box(0, 1, ())
)


class OldStyle:
    """Gym before 0.22: no spaces, `seed()`, `reset(**params)`, four values."""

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


class Forwarding(NewStyle):
    def reset(self, **kwargs):
        return super().reset(**kwargs)


class CarlaStandIn:
    """Behaves at its interface as DI-drive's `SimpleCarlaEnv` does.

    The road is straight, with `end - start` waypoints; a throttle passes one a step.
    `incidents[start]` maps ticks to the flags that they raise.
    """

    observation_space = action_space = spaces.Dict({})
    metadata = {"render.modes": ["rgb_array"]}
    hero_player = property(lambda self: None)

    def __init__(self, incidents=None, time_allowed=40, **config):
        self.incidents, self.time_allowed, self.history = incidents or {}, time_allowed, []
        self.settings = {
            "town": "Town01",
            "weather": "random",
            "n_vehicles": 0,
            "n_pedestrians": 0,
            "disable_two_wheels": False,
            "col_is_failure": False,
            "stuck_is_failure": False,
        }
        self.config = config

    def seed(self, seed):
        np.random.seed(seed)

    def reset(self, **kwargs):
        # Settings outlive the episode, and unknown keywords are dropped.
        self.settings.update({k: v for k, v in kwargs.items() if k in self.settings})
        self.history.append(dict(self.settings))
        self.start, self.end = kwargs.get("start", 0), kwargs.get("end", 1)
        self.at, self.tick, self.collided = self.start, 0, False
        return self.look()

    def look(self):
        ahead = range(self.at, self.end)[:20]
        planar, spatial = np.float32([5 * self.at, 0]), np.float32([5 * self.at, 0, 0])
        return {
            "birdview": np.zeros((16, 16, 9), np.uint8),
            "tick": self.tick,
            **dict.fromkeys(("agent_state", "command", "tl_state"), 1),
            **dict.fromkeys(("timestamp", "speed", "speed_limit"), np.float32(self.tick)),
            **dict.fromkeys(("is_junction", "tl_dis"), np.float32(0)),
            **dict.fromkeys(("node", "node_forward", "target", "target_forward"), planar),
            "forward_vector": np.float32([1, 0]),
            **dict.fromkeys(("location", "rotation", "velocity"), spatial),
            **dict.fromkeys(("acceleration", "angular_velocity"), np.zeros(3, np.float32)),
            "waypoint_list": np.array([[5.0 * i, 0, 1, 0] for i in ahead]),  # (0,) at the goal.
            "direction_list": np.array([4 for _ in ahead]),
        }

    def step(self, action):
        self.tick += 1
        self.at += float(action["throttle"]) > 0
        raised = self.incidents.get(self.start, {}).get(self.tick, "").split()
        self.collided |= "collided" in raised  # The only flag that stays up.
        names = ("stuck", "ran_light", "off_road", "wrong_direction", "off_route")
        flags = {"col": self.collided, **{name: name in raised for name in names}}
        rules = {**self.config, **self.settings}
        failed = any(up and rules.get(f"{name}_is_failure") for name, up in flags.items())
        info = {
            "tick": self.tick,
            "collided": flags.pop("col"),
            **flags,
            "timeout": self.tick > self.time_allowed,
            "success": self.at >= self.end,
        }
        return self.look(), np.float64(1), info["success"] or info["timeout"] or failed, info

    def render(self, mode="rgb_array"):
        return None  # As without a `visualize` config.

    def close(self):
        pass
