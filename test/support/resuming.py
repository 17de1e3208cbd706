"""Shows that a restored env, or collector, goes on as the saved one does."""

import io

import torch

from torchrl_envs_ext import collector_state_dict, load_collector_state_dict
from torchrl_envs_ext.testing import assert_same


def through_a_file(state):
    file = io.BytesIO()
    torch.save(state, file)
    file.seek(0)
    return torch.load(file, weights_only=True)


def played(env, steps=9):
    torch.manual_seed(0)
    env.rollout(steps, break_when_any_done=False)
    return env


def assert_go_on_alike(first, second):
    def go_on(env):
        torch.manual_seed(1)
        data = env.maybe_reset(env.observe())
        return env.rollout(12, tensordict=data, auto_reset=False, break_when_any_done=False)

    assert (first.seeds, first.episode_seed) == (second.seeds, second.episode_seed)
    assert_same(first.observe(), second.observe())
    assert_same(go_on(first), go_on(second))
    assert_same(first.reset(), second.reset())


def assert_collector_goes_on(build):
    """`build(seed)` returns a collector of at least two batches."""
    first = build(0)
    batches = iter(first)
    next(batches)
    state = through_a_file(collector_state_dict(first))
    expected = [data.clone() for data in batches]
    assert expected
    second = build(1)
    load_collector_state_dict(second, state)
    for ours, theirs in zip(second, expected, strict=True):
        assert_same(ours, theirs)
