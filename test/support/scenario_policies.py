"""Small policies whose actions can be predicted, for scenarios and evaluation."""

import torch
from tensordict.nn import TensorDictModule, TensorDictSequential
from torchrl.modules import LSTMModule

CRAMPED = "collaborative_cooking__cramped"
SCENARIO = f"{CRAMPED}_2"
ACTION = ("agents", "action")


def constant(action):
    return lambda data: data.set(ACTION, torch.full(data["agents"].shape, action))


def by_picture(name="RGB", draw=lambda picture: picture):
    """Remembers every picture so far, so one wrong pixel changes all later actions."""

    def choose(picture, memory):
        total = draw(picture).flatten(1).sum(1) + (0 if memory is None else memory * 3 + 1)
        return total % 1009 % 7, total % 1009

    return TensorDictModule(
        choose,
        [("agents", "observation", name), ("agents", "memory")],
        [ACTION, ("next", "agents", "memory")],
    )


def lstm():
    """A single-agent policy on TorchRL's own recurrent module."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        core = LSTMModule(input_size=3, hidden_size=8, in_key="colour", out_key="core")
    return TensorDictSequential(
        TensorDictModule(
            lambda x: x.float().mean((-3, -2)) / 99, [("observation", "RGB")], ["colour"]
        ),
        core,
        TensorDictModule(lambda x: (x.sum(-1) * 1e3).long() % 7, ["core"], ["action"]),
    )


def global_draws(data):
    """Draws from all three global generators."""
    import random

    import numpy as np

    offset = random.randrange(7) + np.random.randint(7)
    return data.set(ACTION, (torch.randint(7, data["agents"].shape) + offset) % 7)


def play(env, actions):
    """Resets a single env, and returns each frame's data and world picture."""
    data = env.reset()
    frames = [(data, env.render())]
    for action in actions:
        data = env.step(data.clone().set(ACTION, action))["next"]
        frames.append((data, env.render()))
    return frames


def some_actions(steps, *shape):
    return torch.randint(7, (steps, *shape), generator=torch.Generator().manual_seed(0))


def same_worlds(first, second):
    return all(torch.equal(a[1], b[1]) for a, b in zip(first, second, strict=True))
