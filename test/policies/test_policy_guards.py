"""A policy is never fed, or loaded as, something that it would misread."""

import pytest
import torch
from edits import edited
from torchrl.collectors import Collector
from torchrl.envs import StepCounter, TransformedEnv

from torchrl_envs_ext import (
    MeltingpotEnv,
    MeltingpotScenarioEnv,
    PlayerPolicy,
    load_policy,
    save_policy,
)

RGB = ("agents", "observation", "RGB")


def commons(players):
    return MeltingpotEnv("commons_harvest__open", observations="tiles", roles=["default"] * players)


def test_tiles_of_a_game_with_other_ids_are_refused():
    seven, six = commons(7), commons(6)
    policy = PlayerPolicy(seven)
    for use in (
        lambda: six.rollout(2, policy),
        lambda: TransformedEnv(six, StepCounter()).rollout(2, policy),
        lambda: Collector(commons(6), policy, frames_per_batch=2).next(),
        lambda: seven.tile_renderer()(six.reset()["TILES"]),
    ):
        with pytest.raises(ValueError, match="tile ids mean other sprites"):
            use()
    assert commons(7).rollout(2, policy).shape == (2,)


def test_a_scenario_keeps_the_ids_of_its_substrate():
    policy = PlayerPolicy(MeltingpotEnv("paintball__king_of_the_hill", observations="tiles"))
    env = MeltingpotScenarioEnv(
        "paintball__king_of_the_hill_0", observations="tiles", background="random"
    )
    assert env.rollout(2, policy).shape == (2,)


def test_every_pixel_of_a_small_view_counts_also_after_loading(tmp_path):
    torch.manual_seed(0)
    env = MeltingpotEnv(edited("clean_up", lambda settings: settings.update(spriteSize=1)), seed=0)
    save_policy(tmp_path / "policy.pt", PlayerPolicy(env))
    policy, seen = load_policy(tmp_path / "policy.pt"), env.reset()
    logits = policy(seen.clone())["agents", "logits"]
    for row, column in ((0, 0), (9, 5), (10, 10)):
        changed = seen.clone()
        changed[RGB][:, row, column] ^= 255
        assert not torch.equal(policy(changed)["agents", "logits"], logits)


def test_a_checkpoint_with_a_zeroed_block_is_refused(tmp_path):
    save_policy(path := tmp_path / "policy.pt", PlayerPolicy(commons(7)))
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 4096] = bytes(4096)
    path.write_bytes(data)
    with pytest.raises(ValueError, match="is damaged"):
        load_policy(path)
