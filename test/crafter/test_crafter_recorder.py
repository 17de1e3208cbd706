import contextlib
import functools
import json
import math
import resource
import signal

import crafter
import imageio_ffmpeg
import numpy as np
import pytest
import torch
from crafter_scenes import act, always, face
from paths import FIXTURES
from PIL import Image
from torchrl.record import CSVLogger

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


def logged(logger, name):
    """Returns the steps and values in a `CSVLogger`'s file."""
    path = f"{logger.experiment.log_dir}/scalars/crafter/{name}.csv"
    return np.loadtxt(path, delimiter=",", ndmin=2).tolist()


def test_a_logger_gets_each_episode_and_the_score_across_runs(closing, tmp_path):
    logger = CSVLogger("run", str(tmp_path))
    recorder = CrafterRecorder(tmp_path, logger=logger, log_videos=True, video_size=(18, 27))
    env = closing(small(recorder=recorder, length=2))
    env.reset()
    face(env._env, "tree")
    act(env, "do")
    act(env, "noop")
    video = torch.load(tmp_path / "run/videos/crafter/video_2.pt")
    assert video.shape == (1, 3, 3, 18, 27)
    assert torch.equal(video[0, -1].permute(1, 2, 0), env.render((18, 27)))

    recorder = CrafterRecorder(tmp_path, logger=logger)
    env = closing(small(recorder=recorder, length=3, num_envs=3, num_workers=1))
    env.rollout(5, always("noop"), break_when_any_done=False)
    assert logged(logger, "length") == [[2, 2], [5, 3], [8, 3], [11, 3]]
    assert logged(logger, "reward") == [[2, 1], [5, 0], [8, 0], [11, 0]]
    assert logged(logger, "achievement_collect_wood") == logged(logger, "reward")
    assert logged(logger, "success_rate_collect_wood")[1::2] == [[5, 50], [11, 25]]
    assert logged(logger, "score")[-1] == [11, pytest.approx(recorder.score())]


@contextlib.contextmanager
def files_limited_to(size):
    """Stands for a full disk."""
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_failed_line_raises_and_harms_no_other(closing, tmp_path):
    recorder, path = CrafterRecorder(tmp_path), tmp_path / "stats.jsonl"
    env = closing(small(recorder=recorder, length=1))
    env.rollout(1)
    before = path.read_bytes()
    with pytest.raises(OSError, match=r"stats\.jsonl"), files_limited_to(len(before) + 100):
        env.rollout(1)
    assert path.read_bytes() == before
    path.write_bytes(before.strip())  # As an editor may leave it.
    env.rollout(1)
    assert len(recorder.stats()) == 2


def test_a_failed_file_leaves_no_part_and_keeps_the_statistics(closing, tmp_path):
    recorder = CrafterRecorder(tmp_path, episodes=True)
    env = closing(small(recorder=recorder, length=1))
    env.reset()
    with pytest.raises(OSError, match="too large"), files_limited_to(1000):
        act(env, "noop")
    assert [path.name for path in tmp_path.iterdir()] == ["stats.jsonl"]
    env.rollout(1)
    _, second = recorder.stats()
    assert len(recorder.load_episode(second["name"])["pixels"]) == 2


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
    for options, message in [
        ({"video": "avi"}, "video format"),
        ({"episodes": "no"}, "True or False"),
        ({"video": "gif", "video_size": 10**5}, "at most 4,096"),
        ({"log_videos": True}, "needs a logger"),
        ({"logger": "wandb"}, "must be a TorchRL logger"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            CrafterRecorder(tmp_path, **options)
    with pytest.warns(UserWarning, match="no effect without video"):
        CrafterRecorder(tmp_path, video_size=64)
    with pytest.raises(ValueError, match="video_size must be at least 18"):
        small(recorder=CrafterRecorder(tmp_path, video="gif", video_size=8))
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="file"):
        small(recorder=CrafterRecorder(tmp_path / "file"))
