import functools

import crafter
import pytest
import torch
from crafter_scenes import act, always, face
from paths import FIXTURES
from resuming import assert_collector_goes_on, assert_go_on_alike, played, through_a_file
from torchrl.collectors import Collector

from torchrl_envs_ext import (
    CrafterEnv,
    CrafterRecorder,
    CrafterWrapper,
)
from torchrl_envs_ext.testing import assert_same

small = functools.partial(CrafterEnv, area=16)


def moves(before, after):
    return f"{before.position} to {after.position}"


@pytest.mark.parametrize(
    ("options", "loader"),
    [
        ({"frame_stack": 3, "frame_skip": 20, "semantic": True}, {}),  # Into the night.
        ({"length": 9, "task": "place_table", "subgoals": True}, {}),
        (
            {"length": 6, "goals": "oracle", "pay_attempts": True, "transition_captioner": moves}
            | {"num_envs": 2, "num_workers": 0},
            {"num_workers": 1},
        ),
    ],
)
def test_a_restored_env_goes_on_alike(closing, options, loader):
    first, second = closing(played(small(seed=0, **options))), closing(small(**options | loader))
    second.load_state_dict(through_a_file(first.state_dict()))
    assert second.seeds == first.seeds
    assert second.state_dict()["rows"] == first.state_dict()["rows"]
    assert_go_on_alike(first, second)


def test_version_1_keeps_paid_goals_and_asks_no_model(closing):
    """The state is of seed 7, after three "do"s, of which the last found a sapling."""
    asked = []
    env = closing(small(goals=lambda caption: asked.append(caption) or ["collect sapling", "fly"]))
    env.load_state_dict(torch.load(FIXTURES / "crafter_state_v1.pt", weights_only=True))
    data = env.observe()
    assert not asked and env.seeds == [7]
    assert data["goal_success"] and data["caption"].endswith("You just did collect sapling.")
    assert data["inventory"][env.inventory_names.index("sapling")] == 1
    after = act(env, "noop")
    assert (len(asked), after["goals"], after["success"]) == (1, "fly", False)


def test_replay_yields_every_step(closing):
    first, second = (closing(small(seed=seed, goals="oracle")) for seed in (7, 8))
    expected = [first.reset(), *(act(first, "do") for _ in range(4))]
    assert sum(step["goal_reward"] for step in expected) == 1
    for ours, theirs in zip(second.replay(first.state_dict()), expected, strict=True):
        assert_same(ours, theirs)


def test_an_episode_is_recorded_once_and_whole(closing, tmp_path):
    recorder = CrafterRecorder(tmp_path, episodes=True)
    first, second = (closing(small(seed=0, length=3, recorder=recorder)) for _ in range(2))
    first.rollout(2, always("do"))
    second.load_state_dict(first.state_dict())
    act(second, "sleep")
    first.load_state_dict(second.state_dict())
    (episode,) = recorder.stats()
    assert recorder.load_episode(episode["name"])["action"].tolist() == [0, 5, 5, 6]


def test_a_state_of_another_game_is_refused_and_changes_nothing(closing):
    edited = closing(CrafterWrapper(crafter.Env(area=(16, 16), seed=1)))
    edited.reset()
    face(edited._env, "diamond")
    act(edited, "noop")
    env, twin = (closing(played(small(seed=0, goals="oracle"))) for _ in range(2))
    for message, other in {
        r"area is \[16, 17\]": small(area=(16, 17), goals="oracle"),
        "length is 5": small(length=5, goals="oracle"),
        "goals is 'eat cow'": small(task="eat_cow"),
        "captions is False": small(),
    }.items():
        with pytest.raises(ValueError, match=message):
            env.load_state_dict(closing(other).state_dict())
    assert_go_on_alike(env, twin)
    env, twin = (closing(played(small(seed=0))) for _ in range(2))
    with pytest.raises(ValueError, match="changed between steps"):
        env.load_state_dict(edited.state_dict())
    assert_go_on_alike(env, twin)


@pytest.mark.oldest
@pytest.mark.parametrize("batch", [{}, {"num_envs": 2, "num_workers": 0}])
def test_a_collector_goes_on_exactly(closing, batch):
    def build(seed):
        env = closing(small(seed=seed, length=5, goals="oracle", **batch))
        return Collector(env, frames_per_batch=6, total_frames=18)

    assert_collector_goes_on(build)
