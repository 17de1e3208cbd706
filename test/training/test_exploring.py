"""The settings by which `benchmark`'s recipe explores, and prepares for strangers."""

import itertools
import math
import shutil

import pytest
import torch
from paths import FIXTURES
from tensordict import TensorDict
from training_runs import GAME, HARVEST, KITCHEN, QUIET, SMALL, TWO_ROLES, outcome

from torchrl_envs_ext import PPO, load_policy, train
from torchrl_envs_ext.training.entropy_floor import EntropyFloor
from torchrl_envs_ext.training.incentives import Incentives
from torchrl_envs_ext.training.peers import Peers
from torchrl_envs_ext.training.settings import TrainingSettings

pytestmark = pytest.mark.usefixtures("no_plots")
ALL = {"curiosity": 1, "curiosity_frames": 120, "idle": 0.4, "min_entropy": 1}
ALL |= {"idle_steps": 12, "wander": 0.5, "patience": 3, "share_on_collapse": 0.5}


def batches_of(out, substrate, **options):
    """Returns a run's batches and minibatches, as its algorithm sees them."""
    batches, minibatches = [], []

    class Watching(PPO):
        def advantage(self, batch):
            batches.append(batch.clone())
            return super().advantage(batch)

        def loss(self, minibatch):
            minibatches.append(minibatch)
            return super().loss(minibatch)

    train(substrate, out, algorithm=Watching, stagger=False, **SMALL | options, **QUIET)
    return torch.cat(batches, 1), minibatches


def test_curiosity_pays_for_deeds_by_their_rarity_and_fades(tmp_path):
    options = {"frames": 240, "curiosity": 3, "curiosity_frames": 192, "max_steps": 40, **GAME}
    batch, _ = batches_of(tmp_path, HARVEST, **options)
    counts = torch.cat([batch["events", name] for name in ("edible_consumed", "zap")], -1).float()
    assert counts.sum((0, 1, 2)).all() and batch["events", "zap_target"].any()
    lately = torch.zeros_like(counts[:, 0])
    for step in range(batch.shape[1]):
        now = batch[:, step]
        lately = 0.99 * lately * ~now["is_init"][..., None] + counts[:, step]
        weight = 3 * max(1 - step // 6 * 24 / 192, 0)
        bonus = weight * (counts[:, step] / lately.clamp_min(1)).sum(-1)
        torch.testing.assert_close(now["reward"] - now["raw_reward"], bonus)


def test_an_idle_player_stands_still_for_its_episode_and_teaches_nothing(tmp_path):
    batch, minibatches = batches_of(tmp_path, HARVEST, frames=384, idle=0.5, **GAME)
    idle = batch["is_idle"]
    by_episode = idle.unflatten(1, (-1, SMALL["max_steps"]))
    assert (by_episode == by_episode[:, :, :1]).all() and 0.25 < idle.float().mean() < 0.75
    assert (by_episode[:, 1:] != by_episode[:, :-1]).any()
    for name in "edible_consumed", "zap":
        assert not batch["events", name][idle].any() and batch["events", name][~idle].any()
    assert len(batch["action"][idle].unique()) == 8  # What the policy chose.
    for each in minibatches:
        assert (each["advantage"] == 0).equal(each["is_idle"])
        assert each["value_spread"].isinf().equal(each["is_idle"])


def test_spells_of_idling_change_between_batches_and_wanderers_act(tmp_path):
    options = {"idle": 0.5, "idle_steps": 12, "wander": 0.5, "max_steps": 600, **GAME}
    batch, _ = batches_of(tmp_path, HARVEST, frames=1440, num_envs=8, **options)
    by_batch = batch["is_idle"].unflatten(1, (-1, SMALL["steps"]))
    assert (by_batch == by_batch[:, :, :1]).all()
    # Half of the spells end with a batch, and half of those are followed by their like.
    assert 0.18 < (by_batch[:, 1:] != by_batch[:, :-1]).float().mean() < 0.32
    zaps, idle = batch["events", "zap"][..., 0].float(), batch["is_idle"]
    assert 0.2 < zaps[idle].mean() / zaps[~idle].mean() < 0.8


def test_rewards_are_shared_once_the_earnings_have_collapsed(tmp_path):
    sizes = {"num_envs": 2, "steps": 250, "max_steps": 5000, "frames": 6000, "lr": 0}
    curious = {"curiosity": 1, "curiosity_frames": 500}
    changes = {
        "DensityRegrow": {"regrowthProbabilities": [0, 0]},
        "StochasticIntervalEpisodeEnding": {"minimumFramesPerEpisode": 5000},
    }
    barren = GAME | {"component_overrides": changes}
    batch, _ = batches_of(tmp_path, HARVEST, share_on_collapse=0.8, **curious, **sizes, **barren)
    earned = batch["raw_reward"].unflatten(1, (-1, 250)).mean((0, 2, 3)).tolist()
    recent = [*itertools.accumulate(earned, lambda old, new: old + (new - old) / 4, initial=0)][1:]
    first = next(i for i, now in enumerate(recent) if now < 0.2 * max(recent[: i + 1]))
    state = load_policy(tmp_path / "checkpoint.pt").training_state["trainer"]
    assert first > 1 and state["earnings"]["collapsed"] == 500 * first
    is_curious = (batch["reward"] != batch["raw_reward"]).unflatten(1, (-1, 250)).any((0, 2, 3))
    assert is_curious.nonzero()[:, 0].tolist() == [0, first]


def test_shared_rewards_are_a_mean_of_own_and_all():
    incentives = Incentives(TrainingSettings(share_on_collapse=0.8, steps=1000), None, Peers())

    def paid(*rewards):
        given = torch.tensor([[rewards]])
        incentives.pay(batch := TensorDict(reward=given, raw_reward=given), 0)
        return batch["reward"].flatten().tolist()

    assert paid(10.0, -10.0) == [10, -10] and paid(3.0, -9.0) == [3, -9]
    assert paid(1.0, 0.0) == pytest.approx([0.6, 0.4]) and paid(10.0, 0.0) == pytest.approx([6, 4])


def test_patience_restarts_a_world_that_has_paid_and_fallen_quiet(tmp_path):
    batch, _ = batches_of(tmp_path, HARVEST, frames=720, patience=5, max_steps=50, **GAME)
    paid, steps = (batch["raw_reward"] > 0).any(-1), SMALL["steps"]
    busy = paid | torch.cat([*batch["events"].values()], -1).bool().any((-1, -2))
    restarts = 0
    for world in range(len(batch)):
        has_paid, quiet = False, 0
        for step in range(batch.shape[1] - 1):
            is_done = batch["done"][world, step, 0].item()
            has_paid = (has_paid or paid[world, step].item()) and not is_done
            quiet = 0 if busy[world, step] else quiet + 1
            is_due = has_paid and quiet >= 5 and (step + 1) % steps == 0
            assert batch["is_init"][world, step + 1, 0] == (is_done or is_due)
            has_paid, restarts = has_paid and not is_due, restarts + is_due
    assert restarts > 3


def test_past_policies_never_idle(tmp_path):
    partners = {"background": "past", "is_focal": [True, False]}
    batch, _ = batches_of(tmp_path, KITCHEN, frames=48, idle=0.9, **partners)
    assert batch["is_idle"].any((0, 1)).tolist() == [True, False]


def test_min_entropy_keeps_each_member_uncertain(tmp_path):
    class Standing(PPO):
        def advantage(self, batch):
            return 0.5 * (batch["action"] == 0) + torch.randn(batch.shape)

    def entropy(name, **options):
        sizes = {
            **SMALL,
            "num_envs": 32,
            "steps": 2,
            "minibatches": 1,
            "lr": 0.005,
            "sharing": "none",
        }
        run = train(
            KITCHEN, tmp_path / name, frames=12_800, algorithm=Standing, **sizes, **options, **QUIET
        )
        return run.curve["entropy"].tail(40).mean() / math.log(8)

    assert entropy("plain") < 0.1
    assert entropy("floor", min_entropy=0.5) > 0.4


def test_only_a_member_below_the_floor_gets_a_bonus_and_only_for_so_long():
    floor = EntropyFloor(TrainingSettings(min_entropy=0.5), actions=8, members=3, device="cpu")
    rows = {"member": torch.tensor([0, 1, 0]), "is_idle": torch.tensor([False, False, True])}

    def bonus(*entropies):
        paid = floor.bonus(rows | {"entropy": torch.tensor(entropies)}, True)
        floor.follow(Peers())
        return paid

    assert bonus(0.9, 1.2, 2.0) == 0
    assert (floor.weights > 0.01).tolist() == [True, False, False]
    assert bonus(2.0, 1.2, 2.0) > 0 and bonus(2.0, 1.2, 2.0) == 0


@pytest.mark.oldest
def test_a_resumed_run_is_one_that_never_stopped(tmp_path):
    options = {"lstm": True, **ALL, **SMALL, **QUIET}
    whole = train(TWO_ROLES, tmp_path / "whole", frames=168, **options)
    train(TWO_ROLES, tmp_path, frames=48, **options)
    assert outcome(train(out=tmp_path, resume=True, frames=168, **QUIET)) == outcome(whole)


def test_version_3_resumes(tmp_path):
    shutil.copy(FIXTURES / "training_v3.pt", tmp_path / "checkpoint.pt")
    further = train(out=tmp_path, resume=True, frames=96, **QUIET)
    assert further.curve["frames"].tolist() == [24, 48, 72, 96]
    state = load_policy(further.checkpoint).training_state
    assert state["recipe"].items() >= ALL.items()
    assert {each["steps"] for each in state["trainer"]["optimizer"]["state"].values()} == {16}


@pytest.mark.parametrize(
    ("substrate", "options", "words"),
    [
        ("factory_commons__either_or", {"curiosity": 1}, "this game has none"),
        (KITCHEN, {"curiosity_frames": 10}, "curiosity_frames needs `curiosity`"),
        (KITCHEN, {"idle_steps": 10}, "idle_steps needs `idle`"),
        (KITCHEN, {"wander": 0.5, "idle": 0}, "wander needs `idle`"),
        (KITCHEN, {"idle": 1}, "idle must be a number from 0 to 0.9"),
    ],
)
def test_refusals_leave_no_folder(tmp_path, substrate, options, words):
    with pytest.raises(ValueError, match=words):
        train(substrate, tmp_path / "run", frames=1, **options, **SMALL, **QUIET)
    assert not any(tmp_path.iterdir())
