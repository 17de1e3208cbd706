"""`dm_env_substrate`, beside stock's own `Substrate`."""

import copy

import numpy as np
import pytest
import reference
import tree

from torchrl_envs_ext import dm_env_substrate
from torchrl_envs_ext.protocol import Episode

MATRIX, KITCHEN = "prisoners_dilemma_in_the_matrix__repeated", "collaborative_cooking__cramped"


def assert_same(ours, theirs):
    tree.assert_same_structure(ours, theirs)
    for own, other in zip(tree.flatten(ours), tree.flatten(theirs), strict=True):
        np.testing.assert_array_equal(own, other, strict=True)


def listen(substrate):
    heard, streams = [], substrate.observables()
    for name in "action", "timestep", "events":
        getattr(streams, name).subscribe(
            lambda item, name=name: heard.append((name, item)),
            on_completed=lambda name=name: heard.append((name, "closed")),
        )
    return heard


def test_timesteps_specs_and_streams_are_stocks():
    ours = dm_env_substrate(MATRIX, roles=["default"] * 2, seed=0)
    stock = reference.build(MATRIX, seed=0, episode_seed=Episode(0, 0).seed)
    for kind in "observation", "action", "reward", "discount":
        own, other = (getattr(each, f"{kind}_spec")() for each in (ours, stock))
        assert own == other
        assert [s.name for s in tree.flatten(own)] == [s.name for s in tree.flatten(other)]
    heard = listen(ours), listen(stock)
    assert_same(ours.reset(), stock.reset())
    for action in np.random.default_rng(0).choice([1, 1, 1, 5, 7], (60, 2)).tolist():
        assert_same(timestep := ours.step(action), stock.step(action))
    assert_same(ours.observation(), timestep.observation)
    ours.close(), stock.close()
    events = [reference.plain_events([i for n, i in h[:-3] if n == "events"]) for h in heard]
    assert events[0] and events[0] == events[1]
    assert [name for name, _ in heard[0]] == [name for name, _ in heard[1]]
    assert heard[0][-1] == ("events", "closed")


@pytest.mark.parametrize("truncate", [False, True])
def test_a_step_after_the_end_starts_the_next_episode(truncate):
    with dm_env_substrate(KITCHEN, seed=0, max_steps=2, truncate=truncate) as substrate:
        steps = [substrate.step([0, 0]) for _ in range(4)]
        assert [step.step_type.name for step in steps] == ["FIRST", "MID", "LAST", "FIRST"]
        assert [step.discount for step in steps] == [0, 1, truncate, 0]
        assert substrate.torchrl_env.episode_seed == Episode(0, 1).seed
        assert_same(copy.deepcopy(substrate).step([0, 0]), steps[0])


def test_a_wrong_action_loses_nothing():
    with dm_env_substrate(KITCHEN, seed=0) as substrate:
        substrate.reset()
        for action, words in ([0], "one action per player"), ([0, 99], "player_1 is 99"):
            with pytest.raises(ValueError, match=words):
                substrate.step(action)
        assert substrate.step(np.array([0, 1], np.int32)).mid()


@pytest.mark.parametrize("option", [{"num_envs": 2}, {"group_map": "roles"}, {"events": True}])
def test_options_that_a_substrate_cannot_show_are_refused(option):
    with pytest.raises(ValueError, match=f"Leave out {next(iter(option))}"):
        dm_env_substrate(KITCHEN, **option)
