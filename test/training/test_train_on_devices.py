"""`train` and the PPO example on a device that is not the CPU."""

import pytest
import second_device
import torch
from pieces import Predicting, Torso
from training_runs import (
    KITCHEN,
    QUIET,
    SMALL,
    TINY_EXAMPLE,
    TWO_ROLES,
    bare_trainer,
    example,
    outcome,
    run_example,
)

from torchrl_envs_ext import SharedReward, SmoothedRewards, train

pytestmark = pytest.mark.usefixtures("no_plots")
POPULATION = {"lstm": True, "population": 2, "algorithm": "mappo", "shaping": SharedReward()}
POPULATION |= {"curiosity": 1, "idle": 0.3, "min_entropy": 1, "optimizer": "soap"}
POPULATION |= {"idle_steps": 6, "wander": 0.5, "patience": 2, "share_on_collapse": 0.5}
SHORT = {"num_envs": 2, "steps": 3, "minibatches": 1, "hidden": 4, "max_steps": 4}


@pytest.mark.oldest
def test_a_resumed_run_is_one_that_never_stopped(tmp_path, device):
    options = {"device": device, **POPULATION, **SHORT, **QUIET}
    before = torch.get_device_module(device).get_rng_state()
    whole = train(TWO_ROLES, tmp_path / "whole", frames=18, **options)
    assert torch.get_device_module(device).get_rng_state().equal(before)
    torch.rand(1, device=device)  # The seed alone decides.
    train(TWO_ROLES, tmp_path, frames=6, **options)
    parts = train(out=tmp_path, resume=True, frames=18, device=device, **QUIET)
    assert {str(p.device) for each in parts.policy.values() for p in each.parameters()} == {device}
    if device.startswith("cuda"):  # Its sums have no fixed order.
        torch.testing.assert_close(outcome(parts)[0], outcome(whole)[0], atol=1e-3, rtol=0)
    else:
        assert outcome(parts) == outcome(whole) and len(whole.measures)


@pytest.mark.parametrize("options", [{"lstm": True}, {"observations": "rgb"}], ids=str)
def test_a_run_moves_between_the_device_and_the_cpu(tmp_path, device, options):
    train(KITCHEN, tmp_path, frames=6, device=device, video_steps=2, **options, **SHORT)
    assert (tmp_path / "video.gif").exists()
    for frames, place in (12, "cpu"), (18, device):
        run = train(out=tmp_path, frames=frames, device=place, resume=True, **QUIET)
        assert {str(each.device) for each in run.policy.parameters()} == {place}
    assert run.curve["frames"].tolist() == [6, 12, 18]


@pytest.mark.parametrize("background", ["past", "random"])
def test_a_users_pieces_run_on_the_device(tmp_path, device, background):
    code = {"transform": SmoothedRewards, "network": Torso, "algorithm": Predicting}
    partners = {"background": background, "is_focal": [True, False], "sharing": "all"}
    train(TWO_ROLES, tmp_path, frames=6, device=device, **code, **partners, **SHORT, **QUIET)
    run = train(out=tmp_path, resume=True, frames=18, device=device, **code, video_steps=2)
    assert run.curve["guess"].notna().tolist() == [True] * 3


@pytest.mark.cuda
def test_a_compiled_run_trains_on_a_gpu(tmp_path):
    options = {"observations": "rgb", "compile": True, **SMALL, **QUIET}
    assert len(train(TWO_ROLES, tmp_path, frames=48, device="cuda", **options).curve) == 2


@pytest.mark.parametrize("algorithm", ["ippo", "mappo"])
def test_the_example_trains_resumes_and_films(tmp_path, device, algorithm):
    pictures = "tiles" if algorithm == "ippo" else "rgb"
    options = f"{TINY_EXAMPLE} --steps 2 --algorithm {algorithm} --observations {pictures}"
    options += f" --epochs 1 --device {device}"
    whole = run_example(tmp_path / "whole", f"{options} --frames 8")
    run_example(tmp_path, f"{options} --frames 4")
    parts = run_example(tmp_path, f"--resume --frames 8 --video-steps 2 --device {device}")
    slack = 1e-3 if device.startswith("cuda") else 0
    torch.testing.assert_close([*parts.parameters()], [*whole.parameters()], atol=slack, rtol=0)
    assert (tmp_path / "video.gif").exists()
    assert run_example(tmp_path, "--resume --frames 12").training_state["frames"] == 12


@pytest.mark.parametrize("device", [second_device.SECOND])
@pytest.mark.parametrize("options", [{"sharing": "all"}, POPULATION], ids=["plain", "population"])
def test_between_episode_ends_only_the_actions_are_read_back(closing, device, options):
    options = {**SHORT, "max_steps": 99, **options}
    trainer = bare_trainer(closing, TWO_ROLES, options, device)
    trainer._actor.begin()
    next(trainer._batches)
    with second_device.counting() as traffic:
        trainer._actor.begin()
        next(trainer._batches)
    assert (traffic["download"], traffic["read"], traffic["synchronize"]) == (3, 0, 0)


@pytest.mark.parametrize("device", [second_device.SECOND])
def test_the_example_reads_back_only_the_actions_too(tmp_path, monkeypatch, device):
    ppo, seen = example("ppo"), []
    collect = ppo.Collector.rollout

    def counted(collector):
        with second_device.counting() as traffic:
            batch = collect(collector)
        seen.append((traffic["download"], traffic["read"], traffic["synchronize"]))
        return batch

    monkeypatch.setattr(ppo.Collector, "rollout", counted)
    run_example(tmp_path, f"{TINY_EXAMPLE} --steps 3 --epochs 1 --frames 6 --device {device}")
    assert seen == [(3, 0, 0)]
