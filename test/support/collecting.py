"""Runs our collector beside TorchRL's, and policies that are hard on it."""

import torch
import torchrl.collectors
from tensordict.nn import TensorDictModule

import torchrl_envs_ext
from torchrl_envs_ext.testing import assert_same


def describe(data):
    """All but the values."""
    nodes = {(): data, **{k: v for k, v in data.items(True) if not isinstance(v, torch.Tensor)}}
    leaves = {k: (v.device, v.requires_grad) for k, v in data.items(True, True)}
    return leaves, {k: (type(v), v.batch_size, v.device, v.names) for k, v in nodes.items()}


def assert_identical(ours, theirs):
    assert_same(ours, theirs)
    assert describe(ours) == describe(theirs)


def assert_collects_alike(make, make_policy=lambda env: None, use=None, batches=3, **options):
    """Compares batches only at the end, so that one that was written again shows."""
    results = []
    for kind in torchrl_envs_ext.Collector, torchrl.collectors.Collector:
        torch.manual_seed(0)
        env = make()
        frames = 7 * env.batch_size.numel()
        collector = kind(
            env,
            make_policy(env),
            **{"frames_per_batch": frames, "total_frames": batches * frames, **options},
        )
        try:
            results.append(use(collector) if use else list(collector))
        finally:
            collector.shutdown()
    assert results[0]
    for ours, theirs in zip(*results, strict=True):
        assert_identical(ours, theirs)
    return results[0]


def walk_policy(choose, *in_keys, out_keys=()):
    """Makes a policy for the toy from a function that returns a number a row, and more outputs."""

    def act(*inputs):
        number, *more = choose(*inputs)
        return (number.long() % 3).unsqueeze(-1).expand(*number.shape, 2).clone(), *more

    return lambda env: TensorDictModule(act, list(in_keys), ["action", *out_keys])
