"""A run that was stopped goes on from its progress file."""

import contextlib
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest
import torch
from paths import FIXTURES
from scenario_policies import ACTION, CRAMPED, constant

from torchrl_envs_ext import Evaluation, evaluate
from torchrl_envs_ext.cli.main import main
from torchrl_envs_ext.evaluation.episodes import PopulatedGame
from torchrl_envs_ext.evaluation.progress import ProgressFile

HARVEST = "commons_harvest__open"
QUIET = {"num_workers": 0, "progress": False}
RUN = {
    "policy": "random",
    "scenarios": [HARVEST, CRAMPED],
    "episodes": 3,
    "max_steps": 30,
    **QUIET,
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "progress"


@pytest.fixture
def played(monkeypatch):
    """The size of each batch that is played."""
    sizes, play = [], PopulatedGame.play
    monkeypatch.setattr(PopulatedGame, "play", lambda *a: sizes.append(len(a[1])) or play(*a))
    return sizes


@contextlib.contextmanager
def ctrl_c_after_one_scenario():
    add = ProgressFile.add
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ProgressFile, "add", lambda *a: add(*a) or signal.raise_signal(signal.SIGINT))
        yield


def stopped(path, **changes):
    with ctrl_c_after_one_scenario(), pytest.raises(KeyboardInterrupt):
        evaluate(**RUN | changes, progress_file=path)
    return path.read_bytes()


@pytest.mark.parametrize(("lost_bytes", "batches"), [(0, [3]), (1, [1, 3]), (40, [1, 3])])
def test_only_the_missing_episodes_are_played(path, played, lost_bytes, batches):
    whole = evaluate(**RUN)
    path.write_bytes(stopped(path)[: -lost_bytes or None])
    played.clear()
    resumed = evaluate(**RUN, progress_file=path)
    pd.testing.assert_frame_equal(resumed.episodes, whole.episodes)
    assert played == batches and resumed.settings == whole.settings
    assert not os.listdir(path.parent) and whole.episodes["focal_events"][:3].map(str).is_unique


def test_a_run_can_be_stopped_again_after_a_cut_line(path, played):
    path.write_bytes(stopped(path)[:-40])
    stopped(path)
    evaluate(**RUN, progress_file=path)
    assert played == [3, 1, 3]


def test_version_1_opens(path, played):
    shutil.copy(FIXTURES / "evaluation_progress_v1.jsonl", path)
    resumed = evaluate(**RUN, progress_file=path)
    assert played == [3]
    pd.testing.assert_frame_equal(resumed.episodes, evaluate(**RUN).episodes)


def calling(seed):
    torch.manual_seed(seed)
    network = torch.nn.Linear(1, 1)
    return lambda data: (network, constant(0)(data))[1]


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ({}, {"seed": 1}, "seed was 0, and is now 1"),
        ({}, {"max_steps": 31}, "max_steps was 30"),
        ({}, {"policy": "noop_bot"}, "focal/random was"),
        ({}, {"scenarios": HARVEST}, f"scenarios/{CRAMPED} was"),
        ({}, {"num_players": 1, "scenarios": HARVEST}, "scenarios/commons"),
        ({"policy": ["random", "noop_bot"]}, {"names_by_role": {"default": ["random"]}}, "scen"),
        ({"policy": calling(0), "max_steps": 1}, {"policy": calling(1)}, "policies/focal"),
        ({"policy": constant(0), "max_steps": 1}, {"policy": constant(1)}, "policies/focal"),
    ],
)
def test_a_file_of_other_settings_is_refused_and_kept(path, before, after, message):
    saved = stopped(path, **before)
    with pytest.raises(ValueError, match=f"3 episodes of a run with other settings: {message}"):
        evaluate(**RUN | before | after, progress_file=path)
    assert path.read_bytes() == saved


def test_a_policy_that_is_built_again_is_the_same(path, played):
    stopped(path, policy=calling(0), max_steps=1)
    evaluate(**RUN | {"policy": calling(0), "max_steps": 1}, progress_file=path)
    assert played == [3, 3]


def test_a_damaged_or_foreign_file_is_refused_and_kept(path):
    saved = stopped(path)
    for data in (b"notes", b"[1]\n", saved.replace(b'"steps": 30', b'"steps": 0', 1), saved[9:]):
        path.write_bytes(data)
        with pytest.raises(ValueError, match="progress is damaged, or is no progress file"):
            evaluate(**RUN, progress_file=path)
        assert path.read_bytes() == data


def test_two_runs_do_not_share_a_file(path):
    with ProgressFile(path), pytest.raises(OSError, match="Another run is using"):
        evaluate(**RUN, progress_file=path)


def test_a_full_disk_names_the_file_and_loses_no_episode(path, played):
    room, limits = len(stopped(path)) + 100, resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OSError) as raised:
            evaluate(**RUN, progress_file=path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.filename == str(path)
    assert len(evaluate(**RUN, progress_file=path).episodes) == 6 and played == [3, 3, 3]


def test_the_command_goes_on_by_default(tmp_path, monkeypatch, capsys, played):
    monkeypatch.chdir(tmp_path)
    words = f"evaluate random --scenarios {HARVEST} {CRAMPED} --episodes 3 --max-steps 9 --csv a"
    with ctrl_c_after_one_scenario():
        assert main(words.split()) == 130
    assert "3 episodes are kept in a.progress. The same command" in capsys.readouterr().err
    assert main(words.split()) == 0
    assert played == [3, 3] and os.listdir() == ["a"] and len(pd.read_csv("a")) == 6


@pytest.mark.sweep
@pytest.mark.parametrize("workers", [0, 2])
def test_the_command_goes_on_after_sigkill(tmp_path, workers):
    out, progress = tmp_path / "a.json", tmp_path / "a.json.progress"
    words = f"evaluate random --scenarios coins {CRAMPED} --episodes 40 --json {out}".split()
    command = [sys.executable, "-m", "torchrl_envs_ext", *words, f"--num-workers={workers}"]
    with subprocess.Popen(command) as process:
        while not progress.exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    header, *kept = progress.read_text().splitlines()
    assert 0 < len(kept) < 80 and json.loads(header)["version"] == 1 and not out.exists()
    assert main(words) == 0
    whole = evaluate("random", ["coins", CRAMPED], episodes=40, **QUIET)
    pd.testing.assert_frame_equal(Evaluation.from_json(out).episodes, whole.episodes)


def test_a_policy_that_draws_for_its_batch_gets_the_same_batch_again(path, played):
    def policy(data):
        return data.set(ACTION, torch.randint(7, data["agents"].shape))

    policy.batched = True
    whole = evaluate(**RUN | {"policy": policy})
    path.write_bytes(stopped(path, policy=policy)[:-40])
    resumed = evaluate(**RUN | {"policy": policy}, progress_file=path)
    pd.testing.assert_frame_equal(resumed.episodes, whole.episodes)
    assert played == [3] * 5 and whole.episodes["focal_events"].map(str).nunique() > 1
