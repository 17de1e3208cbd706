import os
import pathlib
import shutil
import signal
import subprocess
import sys

import numpy as np
import pandas
import pytest
import torch
from paths import FIXTURES
from PIL import Image
from torchrl.record import CSVLogger
from training_runs import GAME, HARVEST, QUIET, SMALL, TWO_ROLES, outcome

from torchrl_envs_ext import (
    PPO,
    InequityAversion,
    MeltingpotEnv,
    SharedReward,
    evaluate,
    load_policy,
    save_policy,
    train,
)
from torchrl_envs_ext.meltingpot import catalogue

FIXTURE = FIXTURES / "training_v1.pt"
EPISODES = {"episodes": 3, "num_workers": 0, "progress": False}
pytestmark = pytest.mark.usefixtures("no_plots")


def test_it_learns_to_eat(tmp_path):
    game = {**GAME, "max_steps": 12}
    run = train(HARVEST, tmp_path, frames=12_000, num_envs=16, steps=12, lr=5e-3, **game, **QUIET)
    trained, random = (
        evaluate(each, HARVEST, **game, **EPISODES | {"episodes": 20, "seed": 99}).summary().iloc[0]
        for each in (load_policy(run.checkpoint), "random")
    )
    assert trained["ci_low"] > 1.5 * random["ci_high"]


def test_a_game_that_pays_nothing_keeps_its_players_exploring(tmp_path):
    nothing = {"component_overrides": {"Edible": {"rewardForEating": 0.0}}, "lr": 0.01}
    run = train(HARVEST, tmp_path, frames=4000, num_envs=8, steps=8, **nothing, **GAME, **QUIET)
    assert run.curve["entropy"].min() > 1.9  # Of 2.08.


def test_the_files_the_logger_and_the_bar(tmp_path, capsys, monkeypatch):
    monkeypatch.undo()  # This one draws.
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    logger = CSVLogger("run", str(tmp_path / "logs"))
    shaped = {"shaping": InequityAversion(50), "logger": logger, "video_steps": 5}
    run = train(HARVEST, tmp_path, frames=90, **shaped, **GAME, **SMALL)
    assert "96 frames" in capsys.readouterr().err
    curve, measures = (pandas.read_csv(tmp_path / f"{name}.csv") for name in ("curve", "measures"))
    pandas.testing.assert_frame_equal(curve, run.curve)
    pandas.testing.assert_frame_equal(measures, run.measures, check_dtype=False)
    assert curve["frames"].tolist() == [24, 48, 72, 96]
    # Envy would make these negative, were they not the game's own rewards.
    assert curve["reward_per_1000"].min() >= 0 and measures["collective_return"].min() > 0
    assert set(measures["steps"]) == {16} and measures["peace"].between(0, 1).all()
    assert Image.open(tmp_path / "curve.png").width > 500
    assert Image.open(tmp_path / "video.gif").size == (9 * 16, 5 * 16)
    logged = pandas.read_csv(tmp_path / "logs/run/scalars/entropy.csv", header=None)
    assert logged[0].tolist() == curve["frames"].tolist()
    assert logged[1].tolist() == pytest.approx(curve["entropy"].tolist())
    assert (tmp_path / "logs/run/scalars/collective_return.csv").exists()


@pytest.mark.oldest
@pytest.mark.parametrize(
    ("substrate", "options"),
    [
        (HARVEST, {"shaping": InequityAversion([1, 2]), "variants": [{}, {}], "epochs": 2, **GAME}),
        (TWO_ROLES, {"lstm": True, "population": 2, "algorithm": "mappo"}),
        ("coins", {"observations": "rgb", "downsample": 8, "frame_skip": 2}),
    ],
    ids=["shaped", "population", "pixels"],
)
def test_a_resumed_run_is_one_that_never_stopped(tmp_path, substrate, options):
    whole = train(substrate, tmp_path / "whole", frames=168, seed=3, **options, **SMALL, **QUIET)
    train(substrate, tmp_path / "parts", frames=24, seed=3, **options, **SMALL, **QUIET)
    train(out=tmp_path / "parts", resume=True, frames=96, **QUIET)
    parts = train(substrate, tmp_path / "parts", resume=True, frames=168, **options, **QUIET)
    assert outcome(parts) == outcome(whole) and len(whole.measures)


def test_the_seed_and_the_shaping_matter_and_the_callers_torch_is_left_alone(tmp_path):
    before = torch.manual_seed(5).get_state()
    choices = [{}, {"seed": 1}, {"shaping": SharedReward()}, {"threads": 2}]
    with torch.no_grad():
        runs = [
            train(HARVEST, tmp_path / str(i), frames=48, **own, **GAME, **SMALL, **QUIET)
            for i, own in enumerate(choices)
        ]
    assert outcome(runs[1])[0] != outcome(runs[0])[0] != outcome(runs[2])[0]
    assert torch.get_rng_state().equal(before) and torch.get_num_threads() == 1


def test_the_callers_default_dtype_plays_no_part(tmp_path):
    options = {"frames": 24, **GAME, **SMALL, **QUIET}
    usual = train(HARVEST, tmp_path / "usual", **options)
    torch.set_default_dtype(torch.float64)
    try:
        assert outcome(train(HARVEST, tmp_path, **options)) == outcome(usual)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_config_trains_on_either_engine_and_is_passed_again_to_resume(tmp_path):
    config, options = catalogue.get_config(HARVEST), {**GAME, **SMALL, **QUIET}
    whole = train(config, tmp_path / "whole", frames=48, **options)
    train(config, tmp_path, frames=24, engine="lua", num_workers=0, **options)
    with pytest.raises(ValueError, match=r"a config or a folder\. Pass that again"):
        train(out=tmp_path, resume=True)
    assert outcome(train(config, tmp_path, frames=48, resume=True, **QUIET)) == outcome(whole)


def test_minutes_count_all_of_a_runs_time(tmp_path, monkeypatch):
    clock = iter(range(0, 10**6, 5))
    monkeypatch.setattr(
        "torchrl_envs_ext.training.loop.time",
        type("Clock", (), dict.fromkeys(("monotonic", "process_time"), clock.__next__)),
    )
    first = train(HARVEST, tmp_path, minutes=1, **GAME, **SMALL, **QUIET).curve["seconds"]
    assert first.iloc[-2] < 60 <= first.iloc[-1]
    assert len(train(out=tmp_path, resume=True, **QUIET).curve) == len(first)
    second = train(out=tmp_path, resume=True, minutes=2, **QUIET).curve["seconds"]
    assert second.iloc[-2] < 120 <= second.iloc[-1] and second.is_monotonic_increasing


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_in_mid_batch_saves_and_resuming_is_exact(tmp_path, monkeypatch, number):
    options, handler = {"frames": 96, **GAME, **SMALL, **QUIET}, signal.getsignal(number)
    whole, calls, real = train(HARVEST, tmp_path / "whole", **options), iter(range(999)), PPO.loss

    def interrupted(*arguments):
        if next(calls) == 5:
            os.kill(os.getpid(), number)
        return real(*arguments)

    monkeypatch.setattr(PPO, "loss", interrupted)
    with pytest.raises(KeyboardInterrupt, match="is saved, at 48 frames"):
        train(HARVEST, tmp_path, **options)
    assert signal.getsignal(number) is handler
    assert outcome(train(out=tmp_path, resume=True, **QUIET)) == outcome(whole)


def test_the_folder_as_it_is_in_mid_save_resumes_exactly(tmp_path, monkeypatch):
    write, saves = pathlib.Path.write_bytes, []

    def write_bytes(path, data):
        saves.extend([path] * (path.suffix == ".pt"))
        if len(saves) == 3:
            write(path, data[: len(data) // 2])
            shutil.copytree(tmp_path / "whole", tmp_path / "cut")
        write(path, data)

    monkeypatch.setattr(pathlib.Path, "write_bytes", write_bytes)
    whole = train(HARVEST, tmp_path / "whole", frames=72, save_every=1e-9, **GAME, **SMALL, **QUIET)
    assert pandas.read_csv(tmp_path / "cut/curve.csv")["frames"].tolist() == [24]
    assert outcome(train(out=tmp_path / "cut", resume=True, **QUIET)) == outcome(whole)


KILLED_IN_THE_THIRD_SAVE = """
import os, pathlib, sys
from torchrl_envs_ext import train
write, saves = pathlib.Path.write_bytes, []
def write_bytes(path, data):
    saves.extend([path] * (path.suffix == ".pt"))
    write(path, data[: len(data) // 2] if len(saves) == 3 else data)
    len(saves) == 3 and os.kill(os.getpid(), 9)
pathlib.Path.write_bytes = write_bytes
train(sys.argv[1], sys.argv[2], save_every=1e-9, **eval(sys.argv[3]))
"""


@pytest.mark.sweep
def test_a_kill_in_mid_save_loses_nothing_and_frees_the_folder(tmp_path):
    options = {"frames": 96, **GAME, **SMALL, **QUIET}
    command = [sys.executable, "-c", KILLED_IN_THE_THIRD_SAVE, HARVEST, tmp_path, repr(options)]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    assert pandas.read_csv(tmp_path / "curve.csv")["frames"].tolist() == [24]
    resumed = train(out=tmp_path, resume=True, **QUIET)
    assert outcome(resumed) == outcome(train(HARVEST, tmp_path / "whole", **options))


def test_losses_that_are_not_finite_stop_the_run_and_spare_its_checkpoint(tmp_path):
    huge = {"Edible": {"rewardForEating": 1e300}}
    with pytest.raises(ValueError, match="no longer finite"):
        train(
            HARVEST,
            tmp_path,
            frames=96,
            component_overrides=huge,
            save_every=1e-9,
            **GAME,
            **SMALL,
            **QUIET,
        )
    assert all(
        each.isfinite().all() for each in load_policy(tmp_path / "checkpoint.pt").parameters()
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"substrate": "coins_0"}, "Unknown substrate 'coins_0'"),
        ({"substrate": None}, "Name the substrate"),
        ({"out": None}, "needs `out`"),
        ({"minutes": 1, "frames": 1}, "not both"),
        ({"minutes": float("nan")}, "minutes must be a number above 0"),
        ({"frames": 0}, "frames must be at least 1"),
        ({"gama": 0.9}, "Did you mean 'gamma'"),
        ({"group_map": "roles"}, "Unknown argument of train"),
        ({"gamma": 2}, "gamma must be a number from 0 to 1"),
        ({"algorithm": "dqn"}, "Valid: ippo, mappo"),
        ({"lstm": "no"}, "True or False"),
        ({"lstm": True, "num_envs": 2}, "minibatches must be at most num_envs, 2"),
        ({"shaping": "shared"}, "shaping must be"),
        ({"shaping": type("Mine", (SharedReward,), {})()}, "cannot keep a Mine"),
        ({"logger": "csv"}, "TorchRL logger"),
        ({"device": "cuda:99"}, "Cannot use the device"),
        ({"ascii_map": "W?W"}, "line 1"),
        ({"resume": True}, "There is no"),
    ],
)
def test_refusals_leave_no_folder(tmp_path, options, words):
    with pytest.raises((ValueError, TypeError, OSError), match=words):
        train(**{"substrate": HARVEST, "out": tmp_path / "run", **options})
    assert not any(tmp_path.iterdir())


@pytest.fixture
def saved(tmp_path):
    """TWO_ROLES with an LSTM and SharedReward(0.5), after 72 frames."""
    shutil.copy(FIXTURE, tmp_path / "checkpoint.pt")
    return tmp_path


@pytest.mark.oldest
def test_version_1_resumes(saved):
    earlier = load_policy(FIXTURE)
    assert [(name, p.roles) for name, p in earlier.items()] == [(r, (r,)) for r in earlier.places]
    same = train(out=saved, resume=True, **QUIET)
    assert outcome(same)[0] == [each.tolist() for p in earlier.values() for each in p.parameters()]
    further = train(out=saved, resume=True, frames=144, **QUIET)
    assert further.curve["clip_fraction"].isna().tolist() == [True] * 3 + [False] * 3
    assert further.curve[:3].equals(same.curve) and len(further.curve) == 6
    assert set(further.measures["steps"]) == {16} and len(further.measures) > len(same.measures)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"resume": False}, "exists. Resume that run"),
        ({"substrate": "coins"}, "This run has substrate='bach"),
        ({"lr": 0.5}, "This run has lr="),
        ({"shaping": SharedReward()}, "'share': 0.5"),
        ({"frame_skip": 2}, "This run has frame_skip=None"),
    ],
)
def test_a_run_is_neither_replaced_nor_changed(saved, options, words):
    with pytest.raises((ValueError, OSError), match=words):
        train(**{"substrate": TWO_ROLES, "out": saved, "resume": True, **options})
    assert (saved / "checkpoint.pt").read_bytes() == FIXTURE.read_bytes()


def test_other_checkpoints_are_not_resumed(saved):
    policy = load_policy(FIXTURE)
    for state, words in (
        (None, "not written by train"),
        ({**policy.training_state, "version": 99}, "Upgrade"),
    ):
        save_policy(saved / "checkpoint.pt", policy, state)
        with pytest.raises(ValueError, match=words):
            train(out=saved, resume=True)


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"compile": True}, marks=pytest.mark.sweep),
        pytest.param({"compile": True, "lstm": True, "population": 2}, marks=pytest.mark.sweep),
        {"compile": "traced"},
    ],
    ids=str,
)
def test_other_ways_to_compute_learn_the_same(tmp_path, monkeypatch, options):
    shared = {k: v for k, v in options.items() if k != "compile"}
    shared |= {"frames": 48, **GAME, **SMALL, **QUIET}
    usual, graphs = train(HARVEST, tmp_path / "usual", **shared), []
    if options.get("compile") == "traced":
        real = torch.compile

        def backend(graph, inputs):
            graphs.append(graph)
            return graph.forward

        monkeypatch.setattr(torch, "compile", lambda function: real(function, backend=backend))
    other = train(HARVEST, tmp_path / "other", compile="compile" in options, **shared)
    columns = ["reward_per_1000", "loss_critic", "entropy", "kl_approx"]
    pandas.testing.assert_frame_equal(
        other.curve[columns], usual.curve[columns], rtol=1e-3, atol=1e-4
    )
    assert bool(graphs) == (options.get("compile") == "traced")


@pytest.mark.sweep
@pytest.mark.parametrize("name", MeltingpotEnv.available_envs)
def test_every_substrate_trains_with_the_defaults(tmp_path, name):
    run = train(name, tmp_path, frames=2048, video_steps=2, progress=False)
    assert run.curve["entropy"].iloc[-1] > 1 and run.curve["loss_critic"].gt(0).all()
    played = evaluate(load_policy(run.checkpoint), name, max_steps=3, **EPISODES)
    assert played.episodes["steps"].tolist() == [3] * 3


def test_a_run_that_was_saved_with_a_changed_game_resumes_in_it(tmp_path):
    shutil.copy(FIXTURES / "training_v1_changed_game.pt", tmp_path / "checkpoint.pt")
    run = train(out=tmp_path, resume=True, frames=16, **QUIET)
    assert run.curve["frames"].tolist() == [8, 16]
    changes = {"roles": ["default"], "component_overrides": {"Receiver": {"reward": 7}}}
    assert load_policy(run.checkpoint).game.arguments == changes


def test_numpys_values_give_the_run_of_pythons(tmp_path):
    given = {"substrate": HARVEST, "frames": 48, "seed": 3, "lr": 0.25, "algorithm": "mappo"}
    given |= {"lstm": True, "threads": 1, "save_every": 9.0, "resume": False, "device": "cpu"}
    given |= {"roles": ["default"] * 2, "ascii_map": GAME["ascii_map"], **SMALL, **QUIET}
    runs = []
    for name, convert in ("python", lambda value: value), ("numpy", lambda v: np.array(v)[()]):
        options = {key: convert(value) for key, value in given.items()}
        options["component_overrides"] = {"Edible": {"rewardForEating": convert(2)}}
        runs.append(train(out=tmp_path / name, shaping=SharedReward(convert(0.5)), **options))
    assert outcome(runs[0]) == outcome(runs[1])
    assert len({repr(load_policy(run.checkpoint).training_state["recipe"]) for run in runs}) == 1


def test_no_progress_bar_is_drawn_into_a_log(tmp_path, capsys):
    train(HARVEST, tmp_path, frames=24, video_steps=0, **GAME, **SMALL)
    assert capsys.readouterr().err == ""
