"""No second run, smaller goal or full disk costs a run its progress, in `train` or the example."""

import errno
import os
import pathlib
import signal

import pandas
import pytest
from training_runs import KITCHEN, QUIET, SMALL, TINY_EXAMPLE, example, outcome, run_example

from torchrl_envs_ext import load_policy, train
from torchrl_envs_ext.cli.main import main

pytestmark = pytest.mark.usefixtures("no_plots")


class AfterEachBatch:
    """A logger that calls a function."""

    def __init__(self, call):
        self._call = call

    def log_hparams(self, settings):
        pass

    def log_scalar(self, name, value, step):
        if name == "entropy":
            self._call(step)


def no_space(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_folder_in_use_is_refused_until_its_run_ends(tmp_path):
    refused = []

    def start_others(frames):
        for other in {"resume": True}, {"substrate": KITCHEN, **SMALL}:
            with pytest.raises(OSError, match="Another run is using"):
                train(out=tmp_path, frames=240, **other, **QUIET)
        with pytest.raises(SystemExit):
            run_example(tmp_path, TINY_EXAMPLE)
        refused.append(frames)

    logger = AfterEachBatch(start_others)
    train(KITCHEN, tmp_path, frames=24, logger=logger, **SMALL, **QUIET)
    run = train(out=tmp_path, resume=True, frames=48, logger=logger, **QUIET)
    assert refused == run.curve["frames"].tolist() == [24, 48]


def test_the_examples_folder_is_refused_too_before_its_first_save(tmp_path, monkeypatch):
    ppo, refused = example("ppo"), []
    learn = ppo.learn

    def start_others(*arguments):
        with pytest.raises(SystemExit, match="Another run is training in"):
            run_example(tmp_path, TINY_EXAMPLE)
        with pytest.raises(OSError, match="Another run is using") as error:
            train(KITCHEN, tmp_path, frames=24, **SMALL, **QUIET)
        refused.append(error)
        return learn(*arguments)

    monkeypatch.setattr(ppo, "learn", start_others)
    run_example(tmp_path, f"{TINY_EXAMPLE} --frames 16")
    assert refused and run_example(tmp_path, "--resume").training_state["frames"] == 16


def test_a_goal_that_is_passed_already_changes_nothing(tmp_path):
    whole = train(KITCHEN, tmp_path / "whole", frames=96, **SMALL, **QUIET)
    stop = AfterEachBatch(lambda frames: frames == 48 and signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train(KITCHEN, tmp_path, frames=96, logger=stop, **SMALL, **QUIET)
    for goal in {"frames": 24}, {"minutes": 1e-9}:
        with pytest.warns(UserWarning, match="Nothing is trained: the run has 48 frames"):
            train(out=tmp_path, resume=True, **goal, **QUIET)
        assert pandas.read_csv(tmp_path / "curve.csv")["frames"].tolist() == [24, 48]
    assert outcome(train(out=tmp_path, resume=True, **QUIET)) == outcome(whole)


def test_a_goal_that_the_example_has_passed_changes_nothing(tmp_path):
    run_example(tmp_path, f"{TINY_EXAMPLE} --frames 32")
    files = [tmp_path / "checkpoint.pt", tmp_path / "curve.csv"]
    before = [file.read_bytes() for file in files]
    run_example(tmp_path, "--resume --frames 16")
    assert [file.read_bytes() for file in files] == before


@pytest.mark.parametrize(
    ("owner", "method", "file"),
    [(pathlib.Path, "write_bytes", "checkpoint.pt"), (pandas.DataFrame, "to_csv", "curve.csv")],
)
def test_a_full_disk_is_named_by_its_file(tmp_path, monkeypatch, owner, method, file):
    ours, copied = tmp_path / "train", tmp_path / "example"
    train(KITCHEN, ours, frames=24, **SMALL, **QUIET)
    run_example(copied, f"{TINY_EXAMPLE} --frames 16")
    monkeypatch.setattr(owner, method, no_space)
    for folder, resume in (
        (ours, lambda: train(out=ours, resume=True, frames=48, **QUIET)),
        (copied, lambda: run_example(copied, "--resume --frames 32")),
    ):
        with pytest.raises(OSError, match="No space left") as error:
            resume()
        assert str(folder / file) in str(error.value)
        assert load_policy(folder / "checkpoint.pt").training_state
        assert len(pandas.read_csv(folder / "curve.csv")) == 1


def test_a_full_disk_under_the_commands_logger_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("torchrl.record.CSVLogger.log_scalar", no_space)
    flags = "--logger csv --frames 8 --num-envs 2 --steps 4 --hidden 8 --video-steps 0"
    assert main(["train", KITCHEN, "--out", str(tmp_path), *flags.split()]) == 2
    assert str(tmp_path / "logs") in capsys.readouterr().err
