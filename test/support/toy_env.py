"""The toy simulator as a TorchRL env, and ways to play any env repeatably."""

import functools

import torch
from tensordict import TensorDict
from toy import Walk

from torchrl_envs_ext.core.resumable import ResumableEnv


class WalkEnv(ResumableEnv):
    def __init__(self, length=None, faults=False, picture=4, broken=None, name="walk", **kwargs):
        self._name = name
        super().__init__(functools.partial(Walk, length, faults, picture, broken), **kwargs)

    def _state_identity(self):
        return {"name": self._name, "shape": (1, 2)}

    def _state_recipe(self):
        return {"name": self._name}


def act(env, *codes, **entries):
    """Returns one action per row; both players of a row do the same."""
    action = torch.tensor(codes).reshape(*env.batch_size, 1).expand(*env.batch_size, 2)
    return TensorDict({"action": action.clone(), **entries}, env.batch_size)


def mask(*flags):
    return torch.tensor(flags, dtype=torch.bool).unsqueeze(-1)


def reset_rows(env, *flags):
    return env.reset(TensorDict({"_reset": mask(*flags)}, env.batch_size))


def play(env, data, steps):
    """Goes on from `data`, across resets, with actions that are alike in every row."""
    frames = []
    for step in range(steps):
        action = env.full_action_spec.zero().apply(lambda zero, step=step: zero + step % 3)
        frame, data = env.step_and_maybe_reset(data.update(action))
        frames.append(frame.clone())
    return torch.stack(frames, dim=-1)
