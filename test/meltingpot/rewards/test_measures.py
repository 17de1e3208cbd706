import math

import pytest
import torch
from tensordict import TensorDict
from torchrl.collectors import Collector

from torchrl_envs_ext import MeltingpotEnv, SocialMeasures, social_measures


def steps(rewards, hits=None, ends=(-1,), event="zap_target"):
    """Returns a rollout from lists by time, then by player."""
    rewards = torch.tensor(rewards, dtype=torch.float64)[..., None]
    done = torch.zeros(len(rewards), 1, dtype=torch.bool)
    done[list(ends)] = True
    group = {"reward": rewards}
    if hits is not None:
        group["events"] = {event: torch.tensor(hits)[..., None]}
    return TensorDict({"next": {"agents": group, "done": done}}, [len(rewards)])


@pytest.mark.parametrize(
    ("returns", "equality"),
    [
        ([2, 2, 2], 1),
        ([0, 0, 0], 1),
        ([5], 1),
        ([4, 0, 0, 0], 1 / 4),
        ([1, 2, 3], 7 / 9),
        ([-1, -2, -3], 7 / 9),
        ([3, -3], 1 / 2),
        ([10, -9, 0], 1 / 3),
    ],
)
def test_equality(returns, equality):
    result = social_measures(steps([returns]))
    assert result["equality"].item() == pytest.approx(equality)
    assert result["collective_return"].item() == sum(returns)


def test_sustainability_averages_the_players_that_were_paid():
    rewards = [[1, 0, -1], [0, 0, 0], [5, 0, 0], [0, 2, -1]]
    assert social_measures(steps(rewards))["sustainability"].item() == (2 + 4) / 2
    assert math.isnan(social_measures(steps([[0, -1]]))["sustainability"])


def test_peace_by_attacks():
    rewards, hits = [[0, 0]] * 5, [[0, 0], [2, 0], [1, 0], [0, 0], [0, 1]]
    assert social_measures(steps(rewards, hits), timeout=1)["peace"].item() == 7 / 10
    assert social_measures(steps(rewards, hits), timeout=2)["peace"].item() == 6 / 10
    assert (
        social_measures(steps(rewards, hits, event="gift_target"), timeout=1)["peace"].item() == 1
    )
    assert math.isnan(social_measures(steps(rewards))["peace"])


@pytest.mark.parametrize("engine", ["native", "lua"])
def test_peace_is_the_time_that_players_are_not_removed(closing, engine):
    game = {"ascii_map": "WWWWW\nWQPQW\nWPAPW\nWWWWW", "num_players": 3, "max_steps": 40}
    env = closing(
        MeltingpotEnv(
            "commons_harvest__open", seed=0, events=True, engine=engine, watch=["avatar"], **game
        )
    )
    torch.manual_seed(0)
    rollout = env.rollout(40)
    removed = rollout["next", "objects", "avatar", "state"] == env.object_states["avatar"].index(
        "playerWait"
    )
    assert removed.sum() > rollout["next", "agents", "events", "zap_target"].sum() > 0
    assert social_measures(rollout)["peace"].item() == 1 - removed.double().mean()


def test_steps_that_were_kept_for_another_peace_give_none():
    data, earlier, later = (
        steps([[1], [2]], [[1], [0]], ends=[1]),
        SocialMeasures(timeout=1),
        SocialMeasures(),
    )
    data["next", "agents", "on_map"] = torch.ones(2, 1, 1, dtype=bool)
    earlier.update(data[:1])
    later.load_state_dict({"pending": earlier.state_dict()["pending"]})
    ended = later.update(data[1:])
    assert ended["collective_return"].item() == 3 and ended["peace"].isnan().all()


def test_episodes_are_told_apart_in_each_row():
    rewards = [[1, 0], [2, 0], [4, 0], [8, 0]]
    result = social_measures(torch.stack([steps(rewards, ends=[0, 2]), steps(rewards)]))
    assert result["row"].tolist() == [0, 0, 0, 1]
    assert result["steps"].tolist() == [1, 2, 1, 4]
    assert result["done"].tolist() == [True, True, False, True]
    assert result["collective_return"].tolist() == [1, 6, 8, 15]
    assert result["sustainability"].tolist() == [1, 1.5, 1, 2.5]


def test_padding_is_no_step():
    data = steps([[1], [2], [4]], ends=[0, 1])
    data["collector", "mask"] = torch.tensor([True, True, False])
    assert social_measures(data)["collective_return"].tolist() == [1, 2]


def test_groups():
    data = steps([[1, 1]])
    data["next", "prey"] = steps([[0]])["next", "agents"]
    assert social_measures(data)["equality"].item() == pytest.approx(2 / 3)
    assert social_measures(data, groups="agents")["equality"].item() == 1
    with pytest.raises(ValueError, match="Did you mean 'prey'"):
        social_measures(data, groups=["pray"])


def test_bad_batches_lose_nothing():
    measures = SocialMeasures()
    assert measures.update(steps([[1, 1]], ends=[])).batch_size == (0,)
    with pytest.raises(ValueError, match="one SocialMeasures for each env"):
        measures.update(steps([[1, 1, 1]]))
    for wrong in (steps([[1, 1]])[0], steps([[1, 1]])["next"], torch.ones(3)):
        with pytest.raises(ValueError, match="Expected a rollout"):
            measures.update(wrong)
    assert measures.update(steps([[1, 1]]))["collective_return"].tolist() == [4]


@pytest.mark.oldest
def test_a_collectors_batches_give_what_the_whole_gives():
    name = "prisoners_dilemma_in_the_matrix__repeated"
    env = MeltingpotEnv(name, events=True, seed=0, num_envs=2, num_workers=0, max_steps=7)
    collector = Collector(env, frames_per_batch=10, total_frames=30)
    batches = [batch.clone() for batch in collector]
    collector.shutdown()
    torch.manual_seed(0)
    for batch in batches:  # Random play earns nothing here.
        batch["next", "agents", "reward"].normal_()
    measures = SocialMeasures()
    parts = torch.cat([measures.update(batch) for batch in batches])
    whole = social_measures(torch.cat(batches, 1))
    assert parts["row"].tolist() == [0, 1, 0, 1]
    assert (parts[[0, 2, 1, 3]] == whole[whole["done"]]).all()


def test_rows_that_wait_for_the_others_add_no_episodes(closing):
    name = "collaborative_cooking__cramped"
    env = closing(MeltingpotEnv(name, seed=0, num_envs=2, num_workers=0, max_steps=5))
    env.rollout(2)
    start = env.reset(env.observe().set("_reset", torch.tensor([[True], [False]])))
    rollout = env.rollout(
        9, tensordict=start, auto_reset=False, break_when_any_done=False, break_when_all_done=True
    )
    assert social_measures(rollout)["steps"].tolist() == [5, 3]
