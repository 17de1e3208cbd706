"""A write that fails keeps the earlier file, raises, and harms no later write."""

import contextlib
import json
import os
import resource
import signal
from pathlib import Path

import numpy as np
import pytest

from torchrl_envs_ext import MeltingpotEnv, PlayerPolicy, evaluate, save_policy, write_video
from torchrl_envs_ext._files import replacing, write_whole
from torchrl_envs_ext.cli.main import main

KITCHEN = "collaborative_cooking__cramped"
FRAMES = np.random.default_rng(0).integers(256, size=(5, 41, 41, 3), dtype=np.uint8)


@contextlib.contextmanager
def full_disk():
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.fixture(scope="module")
def writers():
    result = evaluate("random", KITCHEN, episodes=3, max_steps=3, num_workers=0, progress=False)
    with MeltingpotEnv(KITCHEN, observations="tiles") as env:
        policy = PlayerPolicy(env)
    return {
        "json": result.to_json,
        "csv": result.to_csv,
        "png": result.plot,
        "gif": lambda path: write_video(path, FRAMES),
        "mp4": lambda path: write_video(path, FRAMES),
        "pt": lambda path: save_policy(path, policy),
        "npz": policy.tile_renderer.save,
    }


@pytest.mark.parametrize("kind", ["json", "csv", "png", "gif", "mp4", "pt", "npz"])
def test_a_full_disk_loses_nothing(writers, kind, tmp_path):
    path = tmp_path / f"file.{kind}"
    path.write_bytes(b"earlier")
    with pytest.raises(OSError), full_disk():
        writers[kind](path)
    assert path.read_bytes() == b"earlier" and list(tmp_path.iterdir()) == [path]
    writers[kind](path)
    assert path.stat().st_size > 300


def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "video.gif").touch(0o600)
    assert write_video(tmp_path / "video.gif", FRAMES).stat().st_mode & 0o777 == 0o600


def test_a_link_is_followed(writers, tmp_path):
    (tmp_path / "link.json").symlink_to(tmp_path / "target.json")
    writers["json"](tmp_path / "link.json")
    assert (tmp_path / "link.json").is_symlink()
    assert json.loads((tmp_path / "target.json").read_text())["episodes"]


@pytest.mark.parametrize("name", ["2026-12-25T10:30.mp4", "-a.mp4"])
def test_a_videos_name_is_no_argument_of_ffmpeg(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(name, FRAMES)
    assert os.listdir() == [name]


@pytest.mark.parametrize("kind", ["gif", "mp4"])
def test_a_bad_frame_keeps_the_earlier_video(kind, tmp_path):
    path = write_video(tmp_path / f"video.{kind}", FRAMES)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="differ in size"):
        write_video(path, [*FRAMES, FRAMES[0, 1:]])
    assert path.read_bytes() == before


@pytest.mark.parametrize("error", [OSError("No space left on device"), UnicodeError("surrogates")])
def test_one_failed_output_of_an_evaluation_loses_no_other(error, tmp_path, capsys, monkeypatch):
    def fail(*_):
        raise error

    monkeypatch.setattr("torchrl_envs_ext.Evaluation.to_csv", fail)
    monkeypatch.chdir(tmp_path)
    flags = "--episodes 2 --max-steps 3 --num-workers 0 --csv out.csv --json out.json"
    assert main(["evaluate", "random", "--scenarios", KITCHEN, *flags.split()]) == 2
    out, err = capsys.readouterr()
    assert "focal_per_capita_return" in out and "Could not write out.csv" in err
    assert sorted(os.listdir()) == ["out.json", "out.json.progress"]


@pytest.mark.parametrize(
    "words",
    ["random --csv a --json ./a", "a --json a", "random --baselines a --csv a"],
)
def test_an_evaluation_overwrites_none_of_its_own_files(words, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").write_text("earlier")
    assert main(["evaluate", *words.split(), "--scenarios", KITCHEN]) == 2
    assert "a is named twice" in capsys.readouterr().err
    assert (tmp_path / "a").read_text() == "earlier"


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux")
def test_an_error_on_a_full_disk_names_the_path(tmp_path):
    with pytest.raises(OSError, match=r"No space left.*'/dev/full'"):
        write_whole("/dev/full", b"data")
    with (
        pytest.raises(OSError, match=r"No space left.*kept\.bin'"),
        replacing(tmp_path / "kept.bin"),
    ):
        Path("/dev/full").write_bytes(b"data")
