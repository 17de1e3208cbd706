"""Saving and restoring real games, in a new process and from committed files."""

import hashlib
import os
import subprocess
import sys

import pytest
import torch
from paths import FIXTURES, SUPPORT
from torchrl.collectors import Collector
from torchrl.envs import RewardSum, TransformedEnv
from toy_env import play

from torchrl_envs_ext import MeltingpotEnv, collector_state_dict, load_collector_state_dict
from torchrl_envs_ext.testing import assert_same

KITCHEN = "collaborative_cooking__cramped"


def single(**kwargs):
    return MeltingpotEnv("coins", max_steps=40, frame_skip=2, **kwargs)


def collector(seed, workers):
    env = MeltingpotEnv("coins", seed=seed, max_steps=12, num_envs=2, num_workers=workers)
    return Collector(TransformedEnv(env, RewardSum()), frames_per_batch=16, total_frames=48)


def go_on(saved):
    env, resumed = single(), collector(seed=99, workers=0)
    env.load_state_dict(saved["env"])
    load_collector_state_dict(resumed, saved["collector"])
    batches = [batch.clone() for batch in resumed]
    return [play(env, env.observe(), 20), *batches]


def test_an_env_and_a_collector_go_on_in_a_new_process(closing, tmp_path):
    torch.manual_seed(0)
    env, first = closing(single(seed=1)), collector(seed=2, workers=1)
    closing(first.env)
    env.rollout(27, break_when_any_done=False)
    batches = iter(first)
    next(batches)
    torch.save({"env": env.state_dict(), "collector": collector_state_dict(first)}, tmp_path / "in")
    expected = [play(env, env.observe(), 20), *(batch.clone() for batch in batches)]
    command = [sys.executable, __file__, tmp_path / "in", tmp_path / "out"]
    paths = os.pathsep.join([str(SUPPORT), os.environ.get("PYTHONPATH", "")])
    subprocess.run(command, check=True, env={**os.environ, "PYTHONPATH": paths})
    results = torch.load(tmp_path / "out", weights_only=False)
    assert len(expected) == 3
    for ours, theirs in zip(results, expected, strict=True):
        assert_same(ours, theirs)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("collaborative_cooking__ring", {}, "substrate is 'collaborative_cooking__ring'"),
        (KITCHEN, {"roles": ["default"]}, "roles is"),
        (KITCHEN, {}, "dmlab2d is '0.1'"),
    ],
)
def test_another_game_or_engine_is_refused(closing, name, options, message):
    state = closing(MeltingpotEnv(name, **options)).state_dict()
    if "dmlab2d" in message:
        state["identity"]["dmlab2d"] = "0.1"
    env = closing(MeltingpotEnv(KITCHEN, seed=0))
    last = env.rollout(5)[-1]["next"]
    with pytest.raises(ValueError, match=message):
        env.load_state_dict(state)
    assert env.num_cycles == 5
    assert torch.equal(env.observe()["RGB"], last["RGB"])


def test_what_is_observed_may_differ(closing):
    env = closing(single(seed=0))
    last = env.rollout(9)[-1]["next"]
    other = closing(single(world_rgb=False, categorical_actions=False, truncate=True))
    other.load_state_dict(env.state_dict())
    assert torch.equal(other.render(), last["RGB"])


def digest(pixels):
    return hashlib.sha256(pixels.numpy().tobytes()).hexdigest()[:16]


def opened(name, env):
    """Loads a fixture as if this engine had saved it: its format is what is tested."""
    state = torch.load(FIXTURES / name, weights_only=True)
    identity = state.get("env", state)["identity"]
    own = env.state_dict()["identity"]
    identity.update({key: own[key] for key in ("dmlab2d", "dm-meltingpot")})
    return state


@pytest.mark.oldest
def test_a_version_1_env_state_opens(closing):
    env = closing(single())
    env.load_state_dict(opened("env_state_v1.pt", env))
    assert (env.seeds, env.num_cycles) == ([11], 14)
    assert digest(env.observe()["RGB"]) == "db53aaeae7ef8de8"


@pytest.mark.oldest
@pytest.mark.parametrize("version", [1, 2])
def test_each_version_of_a_collector_state_opens(closing, version):
    env = closing(MeltingpotEnv("coins", max_steps=12, world_rgb=False))
    resumed = Collector(env, frames_per_batch=8, total_frames=24)
    load_collector_state_dict(resumed, opened(f"collector_state_v{version}.pt", env))
    (batch,) = resumed
    assert batch["collector", "traj_ids"].tolist() == [1] * 8
    assert digest(batch[0]["agents", "observation", "RGB"]) == "7a556a0cb1645061"
    assert batch["next", "done"].flatten().tolist() == [False] * 7 + [True]


if __name__ == "__main__":
    torch.save(go_on(torch.load(sys.argv[1], weights_only=True)), sys.argv[2])
