"""`evaluate` and `cross_play` with `transform=`."""

import pandas
import pytest
import torch
from torchrl.envs import Compose, RewardScaling, StepCounter, Transform

from torchrl_envs_ext import (
    Evaluation,
    MeltingpotEnv,
    PlayerPolicy,
    SmoothedRewards,
    cross_play,
    evaluate,
)

HARVEST, SEEN = "commons_harvest__open", ("agents", "observation")
GAME = {"ascii_map": "WWWWWWW\nWQ AAAW\nWP AAAW\nWQ AAAW\nWWWWWWW", "num_players": 3}
BRIEFLY = {"episodes": 4, "max_steps": 30, "num_workers": 0, "progress": False, **GAME}
BESIDE = {"is_focal": [True, False, True], "background": "scripted:greedy"}


def doubled():
    return RewardScaling(0, 2, in_keys=[("agents", "reward")])


def policy_on(closing, **options):
    torch.manual_seed(0)
    env = closing(MeltingpotEnv(HARVEST, permitted_only=True, **GAME, **options))
    policy = PlayerPolicy(env, hidden=8, channels=[], memory=True)
    policy.network.head[2].weight.data *= 100
    return policy


@pytest.mark.parametrize(
    ("seen", "options"),
    [
        ({"observations": "tiles"}, BESIDE),
        ({"downsample": 4}, {}),
        ({}, {"engine": "lua", **BESIDE}),
    ],
    ids=["tiles", "pixels", "lua"],
)
def test_a_transform_of_rewards_leaves_the_episodes_as_they_were(closing, tmp_path, seen, options):
    ending = {
        "minimumFramesPerEpisode": 5,
        "intervalLength": 2,
        "probabilityTerminationPerInterval": 0.2,
    }
    options = {
        **BRIEFLY,
        **options,
        "component_overrides": {"StochasticIntervalEpisodeEnding": ending},
    }
    players = [policy_on(closing, **seen), "random"]
    usual, shaped = (evaluate(players, HARVEST, transform=t, **options) for t in (None, doubled))
    table = shaped.episodes
    pandas.testing.assert_frame_equal(table.drop(columns="focal_shaped_return"), usual.episodes)
    assert table["focal_shaped_return"].equals(2 * table["focal_per_capita_return"])
    assert table["steps"].nunique() > 1 and table["focal_shaped_return"].any()
    shaped.to_json(tmp_path / "scores.json")
    assert Evaluation.from_json(tmp_path / "scores.json").summary().equals(shaped.summary())


def test_held_actions_give_the_same_returns(closing):
    policy = policy_on(closing, observations="tiles", frame_skip=3)
    usual, shaped = (
        evaluate(policy, HARVEST, transform=t, **BRIEFLY, **BESIDE) for t in (None, doubled)
    )
    columns = [
        "steps",
        "focal_player_returns",
        "background_player_returns",
        "all_collective_return",
    ]
    assert shaped.episodes[columns].equals(usual.episodes[columns])


class Barren(Transform):
    def _step(self, data, following):
        return following.update(self.parent.set_states("apple", "appleWait"))


def test_a_transform_edits_the_world_ends_episodes_and_shows_the_bots_rewards():
    seen = []

    def watching(data):
        seen.append(data[*SEEN, "SMOOTHED_REWARDS"].shape)
        assert seen[-1] == (2, 3)
        return data.set(("agents", "action"), torch.zeros(2, dtype=int))

    def make():
        return Compose(Barren(), SmoothedRewards(), StepCounter(7))

    table = evaluate(watching, HARVEST, transform=make, **BRIEFLY, **BESIDE).episodes
    assert table["steps"].eq(7).all() and not table["all_collective_return"].any()


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.sweep)])
def test_cross_play_takes_one(closing, workers):
    players = {"own": policy_on(closing, observations="tiles"), "greedy": "scripted:greedy"}
    usual = cross_play(players, HARVEST, **BRIEFLY)
    shaped = cross_play(players, HARVEST, transform=doubled, **BRIEFLY | {"num_workers": workers})
    assert shaped.matrix().equals(usual.matrix())
    assert shaped.matrix("partner_shaped_return").equals(2 * usual.matrix("partner_return"))


def test_policies_that_see_different_pictures_are_refused(closing):
    players = [policy_on(closing, observations="tiles"), policy_on(closing)]
    with pytest.raises(ValueError, match="all policies see one env"):
        evaluate(players, HARVEST, transform=doubled, **BRIEFLY)
