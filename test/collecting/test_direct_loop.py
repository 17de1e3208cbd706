"""Our collector's loop for a bare env, beside TorchRL's, with policies that are hard on it."""

import functools
import itertools

import pytest
import torch
from collecting import assert_collects_alike
from tensordict import TensorDict
from tensordict.nn import TensorDictModule

from torchrl_envs_ext import Collector, MeltingpotEnv, _compat
from torchrl_envs_ext.collecting.direct import DirectLoop

pytestmark = pytest.mark.oldest

ACTION, VIEW, READY = (
    ("agents", "action"),
    *(("agents", "observation", n) for n in ("RGB", "READY_TO_SHOOT")),
)
harvest = functools.partial(
    MeltingpotEnv, "commons_harvest__open", seed=0, num_players=2, max_steps=5
)


@pytest.fixture
def direct_steps(monkeypatch):
    taken, advance = [], DirectLoop.advance
    monkeypatch.setattr(DirectLoop, "advance", lambda *a: taken.append(1) or advance(*a))
    return taken


def policy_that(change, at=None):
    """Returns a maker of policies that call `change(data)`, at every step or at one frame."""

    def make(env):
        def act(data):
            data.set(ACTION, torch.randint(8, data["agents"].shape))
            if at is None or torch.tensor(env.num_cycles).eq(at).any():
                change(data)
            return data

        return act

    return make


PLAIN = {
    "edits the view": lambda data: data[VIEW].numpy().__iadd__(1),
    "edits a number": lambda data: data[READY].mul_(3),
    "replaces the view": lambda data: data.set(VIEW, data[VIEW] // 2),
    "replaces a number": lambda data: data.set(READY, data[READY] + 1),
    "counts": lambda data: data.set("count", data.get("count", torch.zeros(*data.shape, 1)) + 1),
}


@pytest.mark.parametrize("rows", [None, 3])
@pytest.mark.parametrize("change", PLAIN)
def test_a_plain_policy_plays_every_step_directly(direct_steps, change, rows):
    dtype = torch.float32 if rows else None
    make = functools.partial(harvest, num_envs=rows, float_dtype=dtype)
    assert_collects_alike(make, policy_that(PLAIN[change]), trust_policy=True)
    assert len(direct_steps) == 21


@pytest.mark.parametrize("observations", ["rgb", "tiles"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_envs": 3, "float_dtype": torch.bfloat16, "truncate": True, "watch": ["apple"]},
        {
            "num_envs": 2,
            "group_map": {"a": ["player_1"], "b": ["player_0"]},
            "group_done": True,
            "events": True,
        },
    ],
    ids=["single", "cast", "groups"],
)
def test_a_random_policy_does(direct_steps, options, observations):
    assert_collects_alike(functools.partial(harvest, observations=observations, **options))
    assert len(direct_steps) == 21


def test_a_module_leaves_the_pictures_that_it_does_not_read_in_place(direct_steps):
    module = TensorDictModule(lambda ready: (ready[..., 0] * 7).long(), [READY], [ACTION])
    assert_collects_alike(functools.partial(harvest, num_envs=2), lambda env: module)
    assert len(direct_steps) == 21


@pytest.mark.parametrize("at", [1, 3])
def test_the_general_loop_takes_over_from_an_unusual_step(direct_steps, at):
    narrower = policy_that(lambda data: data.set(READY, data[READY].float()), at)
    assert_collects_alike(functools.partial(harvest, num_envs=2), narrower, trust_policy=True)
    assert 0 < len(direct_steps) < 21


def test_an_interrupted_batch_leaves_the_present_observations(closing, monkeypatch):
    env = closing(harvest(max_steps=None))
    collector, calls, takes = (
        Collector(env, frames_per_batch=9),
        itertools.count(),
        DirectLoop.takes,
    )
    monkeypatch.setattr(DirectLoop, "takes", lambda *a: 1 / (next(calls) - 6) and takes(*a))
    with pytest.raises(ZeroDivisionError):
        collector.rollout()
    present = env.observe()
    assert env.num_cycles == 6 and torch.equal(collector.rollout()["RGB"][0], present["RGB"])


def test_a_trusted_tensordict_is_as_tensordicts_own():
    given = {"a": torch.zeros(2)}, torch.Size([2]), torch.device("cpu")
    theirs = TensorDict._new_unsafe(*given, nested=False)
    vars(theirs).pop("_has_mps_val", None)  # A cache, which older versions fill at once.
    assert vars(_compat.trusted_tensordict(*given)) == vars(theirs)
