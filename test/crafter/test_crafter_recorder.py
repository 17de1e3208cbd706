import functools
import json
import math

import crafter
import imageio_ffmpeg
import numpy as np
import pytest
import torch
from crafter_scenes import act, always, face
from paths import FIXTURES
from PIL import Image

from torchrl_envs_ext import CrafterEnv, CrafterRecorder, crafter_score

small = functools.partial(CrafterEnv, area=16, seed=0)
FIXTURE = FIXTURES / "crafter_v1"


def test_score():
    assert crafter_score([0] * 22) == 0
    assert crafter_score([100] * 22) == pytest.approx(100)
    assert crafter_score({"a": 3, "b": 24}) == pytest.approx(9)
    assert crafter_score(torch.tensor([3.0, 24.0])) == pytest.approx(9)
    for rates in ([], [101], [-1], [math.nan]):
        with pytest.raises(ValueError, match="from 0 to 100"):
            crafter_score(rates)


def test_records_what_was_played(closing, tmp_path):
    recorder = CrafterRecorder(tmp_path / "new", video="gif", episodes=True, video_size=(45, 54))
    env = closing(small(recorder=recorder, max_steps=3, reward=False))
    steps = [env.reset()]
    face(env._env, "tree")
    steps.append(act(env, "do"))
    face(env._env, "lava")
    steps.append(act(env, "move_down"))
    seed = env.episode_seed
    env.rollout(2)  # Abandoned, so not recorded.
    env.rollout(3, always("noop"))

    died, survived = recorder.stats()
    assert (died["length"], died["terminated"], died["seed"]) == (2, True, seed)
    assert (died["reward"], died["achievement_collect_wood"]) == (0.1, 1)
    assert (survived["length"], survived["terminated"]) == (3, False)
    rates = recorder.success_rates()
    assert rates == {name: 50 * (name == "collect_wood") for name in env.achievement_names}
    assert recorder.score() == pytest.approx(51 ** (1 / 22) - 1)
    assert recorder.score(budget=4) == pytest.approx(101 ** (1 / 22) - 1)
    with pytest.raises(ValueError, match="No episode has ended within 1 frames"):
        recorder.score(budget=1)

    episode = recorder.load_episode(died["name"])
    for key in ("pixels", "inventory", "achievements"):
        assert np.array_equal(episode[key], torch.stack([step[key] for step in steps]))
    assert episode["action"].tolist() == [0, 5, 4]
    assert episode["reward"].tolist() == [step["game_reward"].item() for step in steps]
    assert episode["position"].tolist() == [[8, 8], [8, 8], [8, 9]]
    with Image.open(recorder.directory / f"{died['name']}.gif") as video:
        assert (video.n_frames, video.size) == (3, (54, 45))


def test_mp4_has_every_frame_under_frame_skip(closing, tmp_path):
    recorder = CrafterRecorder(tmp_path, video=True, video_size=36)
    closing(small(recorder=recorder, length=5, frame_skip=2)).rollout(9)
    (path,) = tmp_path.glob("*-len5.mp4")
    assert imageio_ffmpeg.count_frames_and_secs(path)[0] == 6


def test_workers_and_runs_share_a_directory(closing, tmp_path):
    recorder = CrafterRecorder(tmp_path, episodes=True)
    for workers in (2, 0):
        env = closing(small(recorder=recorder, length=2, num_envs=2, num_workers=workers))
        env.rollout(6, break_when_any_done=False)
    names = {episode["name"] for episode in recorder.stats()}
    assert len(names) == 12 and names == {path.stem for path in tmp_path.glob("*.npz")}


def test_reads_the_statistics_of_crafters_own_recorder(tmp_path):
    game = crafter.recorder.StatsRecorder(crafter.Env(area=(9, 9), length=1, seed=0), tmp_path)
    game.reset()
    face(game, "tree")
    game.step(5)
    game._file.close()
    assert CrafterRecorder(tmp_path).score() == pytest.approx(101 ** (1 / 22) - 1)


def test_opens_version_1():
    recorder = CrafterRecorder(FIXTURE)
    (stats,) = recorder.stats()
    assert recorder.success_rates()["collect_wood"] == 100
    episode = recorder.load_episode(stats["name"])
    assert episode["pixels"].shape == (3, 18, 18, 3)
    assert episode["reward"].tolist() == [0, 1, 0]


def test_refuses_other_versions_and_broken_lines(tmp_path):
    recorder = CrafterRecorder(tmp_path)
    good = (FIXTURE / "stats.jsonl").read_text()
    for line, message in [
        (json.dumps({"version": 2}), "line 3, has format version 2"),
        (good[:40], "line 3, does not hold"),
        ('{"length": 3}', "line 3, does not hold"),
    ]:
        (tmp_path / "stats.jsonl").write_text(f"{good}\n{line}")
        with pytest.raises(ValueError, match=message):
            recorder.stats()
    np.savez(tmp_path / "later.npz", version=2)
    with pytest.raises(ValueError, match="format version 2"):
        recorder.load_episode("later")


def test_bad_settings_fail_before_any_episode(tmp_path):
    with pytest.raises(ValueError, match="video format"):
        CrafterRecorder(tmp_path, video="avi")
    with pytest.raises(ValueError, match="video_size must be at least 18"):
        small(recorder=CrafterRecorder(tmp_path, video="gif", video_size=8))
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="file"):
        small(recorder=CrafterRecorder(tmp_path / "file"))
