"""The reward transforms, against values that were worked out by hand."""

import math
import pickle

import pytest
import torch
from tensordict import assert_close
from torchrl.envs import check_env_specs

from torchrl_envs_ext import (
    Collector,
    InequityAversion,
    MeltingpotEnv,
    SharedReward,
    SocialValueOrientation,
    collector_state_dict,
    load_collector_state_dict,
    social_measures,
)

pytestmark = pytest.mark.oldest

HARVEST = "commons_harvest__open"
# The two inner spawn points lie among apples, and the third player is walled in.
CELLS = "WAWWWAWWWW\nAQAWAQAWPW\nWAWWWAWWWW"
NOOP, FORWARD = 0, 1
DECAY = 0.99 * 0.975


def game(*transforms, **options):
    env = MeltingpotEnv(HARVEST, ascii_map=CELLS, num_players=3, seed=0, **options)
    for transform in transforms:
        env = env.append_transform(transform)
    return env


def play(transform):
    """The game pays (1, 0, 0), then (0, 1, 0), then nothing. Returns the shaped rewards."""
    steps = iter([[FORWARD, NOOP, NOOP], [NOOP, FORWARD, NOOP], [NOOP] * 3])
    barren = {"DensityRegrow": {"regrowthProbabilities": [0.0]}}
    data = game(transform, component_overrides=barren).rollout(
        3, lambda td: td.set(("agents", "action"), torch.tensor(next(steps)))
    )["next", "agents"]
    assert data["raw_reward"][..., 0].tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 0]]
    return data["reward"][..., 0].tolist()


def test_inequity_aversion():
    first, second, third = play(InequityAversion())
    assert first == pytest.approx([1 - 0.05, -2.5, -2.5])
    # The smoothed rewards are now (DECAY, 1, 0).
    charges = [2.5 * (1 - DECAY) + 0.025 * DECAY, 0.025 * (2 - DECAY), 2.5 * (1 + DECAY)]
    assert second == pytest.approx([-charges[0], 1 - charges[1], -charges[2]])
    assert third == pytest.approx([-DECAY * charge for charge in charges])


def test_each_player_may_have_its_own_weights_and_smoothing_can_be_off():
    shaped = play(InequityAversion(alpha=[2, 4, 0], beta=0.5, lmbda=0))
    assert shaped == [[0.5, -2, 0], [-1, 0.5, 0], [0, 0, 0]]


def test_social_value_orientation():
    first, second, _ = play(SocialValueOrientation())
    eighth = math.pi / 4
    assert first == pytest.approx([1 - 0.2 * eighth, -0.2 * eighth, -0.2 * eighth])
    apart = [eighth - math.atan(0.5 / DECAY), eighth - math.atan(DECAY / 2), eighth]
    assert second == pytest.approx([-0.2 * apart[0], 1 - 0.2 * apart[1], -0.2 * apart[2]])
    first = play(SocialValueOrientation([0, 90, -135], weight=1))[0]
    assert first == pytest.approx([1, 0, -3 * eighth])  # The shorter way round.


def test_shared_reward():
    assert play(SharedReward())[0] == pytest.approx([1 / 3] * 3)
    assert play(SharedReward([0.25, 0, 1]))[0] == pytest.approx([0.75 + 1 / 12, 0, 1 / 3])


def rollout(env, steps=12):
    torch.manual_seed(0)
    return env.rollout(steps, break_when_any_done=False)


def test_rows_groups_and_episodes_keep_their_own_history():
    ending = {"minimumFramesPerEpisode": 3, "intervalLength": 1}
    options = {
        "component_overrides": {"StochasticIntervalEpisodeEnding": ending},
        "group_map": {"b": ["player_2", "player_0"], "a": ["player_1"]},
        "float_dtype": torch.float32,
    }
    env = game(InequityAversion({"a": 1, "b": [3, 2]}, 0), num_envs=4, **options)
    check_env_specs(env)
    after = rollout(env, 30)["next"]
    raw, shaped = (
        torch.cat([after["a", k], after["b", k]], -2)[..., 0] for k in ("raw_reward", "reward")
    )
    assert raw.any() and (after["done"].any(0) != after["done"].all(0)).any()
    smoothed = torch.zeros(4, 3)
    for time in range(30):
        smoothed = DECAY * smoothed + raw[:, time]
        envy = torch.stack([(smoothed - own[:, None]).relu().sum(1) for own in smoothed.T], 1)
        assert torch.allclose(
            shaped[:, time], raw[:, time] - torch.tensor([1, 3, 2]) * envy / 2, atol=1e-5
        )
        smoothed[after["done"][:, time, 0]] = 0


def test_measures_read_the_games_own_reward_under_any_transforms():
    shaped, plain = rollout(game(InequityAversion(), SharedReward())), rollout(game())
    assert torch.equal(shaped["next", "agents", "raw_reward"], plain["next", "agents", "reward"])
    assert shaped["next", "agents", "reward"].sum() < 0 < plain["next", "agents", "reward"].sum()
    for name in "collective_return", "equality":
        assert social_measures(shaped)[name] == social_measures(plain)[name]


def test_a_copy_and_a_resumed_collector_go_on_alike():
    env = game(SocialValueOrientation(), num_envs=2)
    first, second = (
        Collector(e, None, frames_per_batch=12) for e in (pickle.loads(pickle.dumps(env)), env)
    )
    torch.manual_seed(0)
    assert next(iter(first))["next", "agents", "smoothed_reward"][:, -1].any()
    load_collector_state_dict(second, collector_state_dict(first))
    batches = [torch.manual_seed(1) and next(iter(each)) for each in (first, second)]
    assert_close(*batches, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: InequityAversion("5"), "alpha takes finite numbers"),
        (lambda: InequityAversion(beta=math.inf), "beta takes finite numbers"),
        (lambda: InequityAversion(gamma=2), "gamma takes finite numbers from 0 to 1"),
        (lambda: SocialValueOrientation(lmbda=[0.1, 0.2]), "one number each"),
        (lambda: SharedReward(1.5), "share takes finite numbers from 0 to 1"),
        (lambda: game(SharedReward([1, 0])).reset(), "one for each player.*'agents': 3"),
        (lambda: game(SharedReward({"agent": 1})).reset(), "a dict by group"),
        (lambda: game(InequityAversion(), SocialValueOrientation()).reset(), "Use one of them"),
        (
            lambda: MeltingpotEnv(HARVEST, num_players=1).append_transform(SharedReward()).reset(),
            "two or more players",
        ),
    ],
)
def test_refusals(build, words):
    with pytest.raises(ValueError, match=words):
        build()


def test_a_step_without_the_history_is_refused():
    env = game(InequityAversion())
    with pytest.raises(KeyError, match="smoothed_reward"):
        env.step(env.rand_action(env.reset()).exclude(("agents", "smoothed_reward")))
