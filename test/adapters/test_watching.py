import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence
from torchrl.collectors import Collector
from torchrl.envs import StepCounter, TransformedEnv
from torchrl.record import PixelRenderTransform, VideoRecorder

from torchrl_envs_ext import MeltingpotEnv, MeltingpotScenarioEnv, VideoLogger, collector_state_dict
from torchrl_envs_ext.cli.main import main

KITCHEN = "collaborative_cooking__cramped"


def read_gif(path, fps=10):
    """Returns the frames, repeating those that the writer merged."""
    with Image.open(path) as gif:
        frames = [
            np.array(frame.convert("RGB"))
            for frame in ImageSequence.Iterator(gif)
            for _ in range(frame.info["duration"] * fps // 1000)
        ]
    return torch.from_numpy(np.stack(frames))


def read_mp4(path):
    import imageio_ffmpeg

    reader = imageio_ffmpeg.read_frames(str(path))
    width, height = next(reader)["size"]
    frames = [np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader]
    return torch.from_numpy(np.stack(frames))


def pictures(rollout, key="RGB"):
    return torch.cat([rollout[key][:1], rollout["next"][key]])


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.oldest
def test_video_recorder_films_the_world(closing, tmp_path):
    recorder = VideoRecorder(VideoLogger("run", tmp_path), "world", in_keys=["RGB"], skip=1)
    env = closing(TransformedEnv(MeltingpotEnv(KITCHEN, seed=0), recorder))
    for number in range(2):
        rollout = env.rollout(6)
        recorder.dump()
        assert read_gif(tmp_path / f"run/videos/world_{number}.gif").equal(pictures(rollout))


def test_video_recorder_lays_out_the_players_of_a_batch(closing, tmp_path):
    key = ("agents", "observation", "RGB")
    recorder = VideoRecorder(VideoLogger("run", tmp_path), "views", in_keys=[key], skip=1, fps=5)
    batch = MeltingpotEnv(KITCHEN, seed=0, num_envs=2, num_workers=0)
    rollout = closing(TransformedEnv(batch, recorder)).rollout(4)
    recorder.dump()
    film = read_gif(tmp_path / "run/videos/views_0.gif", fps=5)
    assert film.shape == (5, 80, 80, 3)
    assert film[:, 40:, :40].equal(pictures(rollout[1], key)[:, 0])


def test_video_recorder_films_an_env_on_tiles_as_mp4(closing, tmp_path):
    logger = VideoLogger("run", tmp_path, "mp4", scale=4)
    env = closing(TransformedEnv(MeltingpotEnv(KITCHEN, seed=0, observations="tiles")))
    env.append_transform(PixelRenderTransform(player=1))
    env.append_transform(recorder := VideoRecorder(logger, "view", skip=1))
    rollout = env.rollout(5)
    recorder.dump()
    film = read_mp4(tmp_path / "run/videos/view_0.mp4")
    assert film.shape == (6, 160, 160, 3)
    assert (film[:, 2::4, 2::4].float() - pictures(rollout, "pixels")).abs().mean() < 8


def test_video_logger_refuses_early(tmp_path):
    with pytest.raises(ValueError, match="gif, mp4"):
        VideoLogger("run", tmp_path, "avi")
    with pytest.raises(ValueError, match="clips, time, 3"):
        VideoLogger("run", tmp_path).log_video("x", torch.zeros(4, 8, 8, 3))


def test_replay_shows_the_saved_episode(closing, tmp_path, capsys):
    options = {"roles": ["default"] * 3, "frame_skip": 2, "max_steps": 60}
    env = closing(MeltingpotEnv("commons_harvest__open", seed=4, **options))
    rollout = env.rollout(100)
    torch.save(env.state_dict(), tmp_path / "state.pt")
    assert main(["replay", str(tmp_path / "state.pt"), "--video", str(tmp_path / "a.gif")]) == 0
    assert read_gif(tmp_path / "a.gif").equal(pictures(rollout))
    returns = rollout["next", "agents", "reward"].sum(0).flatten().int().tolist()
    assert sum(returns) > 0
    assert capsys.readouterr().out.splitlines()[:2] == [
        "commons_harvest__open, seed 4: 30 steps, the whole episode",
        f"returns: {' '.join(map(str, returns))}",
    ]


def test_replay_takes_one_row_and_player_of_a_collectors_checkpoint(tmp_path):
    env = MeltingpotEnv(KITCHEN, seed=0, num_envs=2, num_workers=0, max_steps=10)
    collector = Collector(TransformedEnv(env, StepCounter()), frames_per_batch=32)
    episode = next(iter(collector))[1, 10:]
    torch.save({"run": collector_state_dict(collector), "iteration": 1}, tmp_path / "all.pt")
    collector.shutdown()
    command = ["replay", str(tmp_path / "all.pt"), "--row", "1", "--player", "1", "--video"]
    assert main([*command, str(tmp_path / "a.gif")]) == 0
    views = pictures(episode, ("agents", "observation", "RGB"))[:, 1]
    assert read_gif(tmp_path / "a.gif").equal(views)
    assert main([*command, str(tmp_path / "a.mp4"), "--scale", "2"]) == 0
    assert read_mp4(tmp_path / "a.mp4").shape == (7, 80, 80, 3)


def test_replay_brings_back_a_scenarios_bots(closing, tmp_path, capsys):
    env = closing(MeltingpotScenarioEnv(f"{KITCHEN}_2", seed=0, permitted_only=False))
    rollout = env.rollout(12)
    command = ["replay", str(tmp_path / "state.pt"), "--video", str(tmp_path / "a.gif")]
    torch.save(env.state_dict(), command[1])
    assert main(command) == 0
    assert read_gif(tmp_path / "a.gif").equal(pictures(rollout))
    custom = closing(MeltingpotScenarioEnv(f"{KITCHEN}_2", background="random"))
    custom.reset()
    torch.save(custom.state_dict(), command[1])
    assert main(command) == 2
    assert "env.replay(state)" in capsys.readouterr().err


class Unsafe:
    pass


def test_replay_explains_what_it_cannot_play(closing, tmp_path, capsys):
    env = closing(MeltingpotEnv(KITCHEN, seed=0))
    unstarted = env.state_dict()
    env.rollout(2)
    state, file, video = env.state_dict(), tmp_path / "state.pt", tmp_path / "a.gif"
    cases = [
        (state, ["--row", "1"], "row must be below 1"),
        (state, ["--player", "2"], "player must be below 2"),
        (unstarted, [], "saved before a reset"),
        ({**state, "version": 99}, [], "format version 99"),
        ({**state, "actions": state["actions"] + 1}, [], "checksum"),
        ({**state, "recipe": {"substrate": None}}, [], "env.replay(state)"),
        ({**state, "recipe": 3}, [], "damaged"),
        ({"weights": torch.ones(1)}, [], "holds no env's state"),
        ({"state": state, "more": Unsafe()}, [], "tensors and plain values"),
    ]
    for content, arguments, message in cases:
        torch.save(content, file)
        assert main(["replay", str(file), "--video", str(video), *arguments]) == 2
        assert message in capsys.readouterr().err
    assert not video.exists()
    assert main(["replay", str(tmp_path / "absent.pt")]) == 2
    assert "No such file" in capsys.readouterr().err
