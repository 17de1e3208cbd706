import copy
import shutil
import warnings

import gymnasium as gym
import numpy as np
import pytest
import torch
from cases import ALL_CHECKS, QUICK_CHECKS
from driving_envs import CONTROLS, Forwarding, NewStyle, OldStyle
from gymnasium import spaces
from ml_collections import ConfigDict
from PIL import Image

from torchrl_envs_ext import DRIVING_OUTCOMES, DriveEnv, DriveEnvWrapper, testing


def old(**kwargs):
    return DriveEnvWrapper(OldStyle(), action_space=CONTROLS, **{"seed": 0, **kwargs})


@pytest.mark.oldest
@pytest.mark.parametrize("check", QUICK_CHECKS)
@pytest.mark.parametrize("kind", [OldStyle, NewStyle, Forwarding])
def test_conforms(kind, check):
    space = CONTROLS if kind is OldStyle else None
    check(lambda **kwargs: DriveEnv(kind, action_space=space, num_workers=0, **kwargs), 8)


@pytest.mark.sweep
def test_conforms_in_workers():
    testing.check_env(lambda **kwargs: DriveEnv(NewStyle, **kwargs), 8, ALL_CHECKS)


def test_reset_params_may_be_a_config_dict():
    assert len(old(reset_params=ConfigDict({"length": 2})).rollout(9)) == 2


def test_observations_are_float32_and_channels_first():
    env = old()
    after = env.rollout(2)["next"][-1]
    assert after["birdview"].dtype == after["tick"].dtype == torch.float32
    assert np.array_equal(after["birdview"], env.image.transpose(2, 0, 1))
    assert after["state", "speed"].tolist() == [1.0]


def test_an_image_that_is_channels_first_stays_so():
    class Stacked(NewStyle):
        observation_space = spaces.Box(0, 255, (3, 6, 8), np.uint8)

        def look(self):
            return super().look().transpose(2, 0, 1)

    env = DriveEnvWrapper(Stacked())
    assert np.array_equal(env.reset()["observation"], env.image.transpose(2, 0, 1))


def test_tuples_text_and_reserved_names():
    class Odd(NewStyle):
        observation_space = spaces.Dict(
            reward=spaces.Discrete(4),
            command=spaces.Text(9),
            pair=spaces.Tuple([spaces.MultiBinary(2), spaces.Box(0, np.inf, (1,))]),
        )
        action_space = spaces.Tuple([spaces.MultiDiscrete([2, 5]), spaces.MultiBinary(2)])

        def look(self):
            return {"reward": 3, "command": "left", "pair": ([1, 0], [2.5])}

        def step(self, action):
            assert self.action_space.contains(action)
            return self.look(), 0.0, False, False, {}

    data = DriveEnvWrapper(Odd()).rollout(3)[0]
    assert data["observation", "reward"].item() == 3 and data["command"] == "left"
    assert data["pair", "0"].tolist() == [1, 0] and data["pair", "1"].item() == 2.5


def test_dict_controls_arrive_as_plain_floats():
    env = old()
    data = env.reset()
    data["action"] = {k: torch.tensor([v]) for k, v in zip(CONTROLS, (0, 0.5, 1.0), strict=True)}
    env.step(data.apply(torch.Tensor.float))
    assert env.controls == [dict(zip(CONTROLS, (0, 0.5, 1), strict=True))]
    assert {type(value) for value in env.controls[0].values()} == {float}


def test_the_return_is_there_at_the_end_and_restarts():
    data = old().rollout(6, break_when_any_done=False)["next"]
    assert data["episode_return"].flatten().tolist() == [0.5, 1.5, 3.0] * 2
    assert data["outcome"].flatten().tolist() == [-1, -1, 0] * 2


@pytest.mark.parametrize(
    ("flags", "outcome", "truncated"),
    [
        *(([name], name, name == "timeout") for name in DRIVING_OUTCOMES),
        (["TimeLimit.truncated"], "timeout", True),
        ([], "other", False),
        (["timeout", "success"], "success", False),
        (["timeout", "stuck"], "stuck", True),
        (["off_road", "collided"], "collided", False),
    ],
)
def test_a_four_value_ending(flags, outcome, truncated):
    last = old(reset_params={"flags": flags}).rollout(9)["next"][-1]
    assert DRIVING_OUTCOMES[last["outcome"]] == outcome
    assert (last["truncated"].item(), last["terminated"].item()) == (truncated, not truncated)


def test_max_steps_is_a_timeout():
    last = old(max_steps=2).rollout(9)["next"][-1]
    assert last["truncated"] and DRIVING_OUTCOMES[last["outcome"]] == "timeout"


def test_reset_params_reach_each_api():
    env = old(reset_params={"town": "Town01"})
    env.reset(weather=3)
    env.reset()
    assert env.resets[-2:] == [{"weather": 3}, {"town": "Town01"}]
    raw = NewStyle()
    env = DriveEnvWrapper(gym.wrappers.TimeLimit(raw, 2))
    env.reset(weather=3)
    assert raw.options == {"weather": 3}
    assert env.rollout(9)["next", "truncated"].flatten().tolist() == [False, True]


def test_a_wrapper_that_forwards_everything_is_seen_through():
    class Passing:
        def __init__(self):
            self.env = NewStyle()

        def __getattr__(self, name):
            return getattr(self.env, name)

        def reset(self, **kwargs):
            return self.env.reset(**kwargs)

    env = DriveEnvWrapper(Passing())
    testing.assert_same(env.reset(seed=1, weather=3), env.reset(seed=1, weather=3))
    assert env.options == {"weather": 3}


class Bare:
    """No Gym base class, and no way to be seeded."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)
    rng = np.random.default_rng()

    def reset(self):
        return self.rng.random(1)

    def step(self, action):
        return self.rng.random(1), 0.0, True, {}


def test_a_reset_that_takes_any_keyword_gets_the_seed():
    class Open(Bare):
        def reset(self, **kwargs):
            self.rng = np.random.default_rng(kwargs.get("seed"))
            return super().reset()

    class WithIdleMethod(Forwarding):
        def seed(self, seed):
            pass

    with warnings.catch_warnings(action="error"):
        for kind in (Open, WithIdleMethod):
            testing.check_seeds(lambda seed, kind=kind: DriveEnvWrapper(kind(), seed=seed), 3)


def test_keywords_that_gymnasium_rejects_become_options():
    env = DriveEnvWrapper(Forwarding())
    testing.assert_same(env.reset(seed=1, town=2, weather=3), env.reset(seed=1, weather=4))
    assert env.options == {"weather": 4}


def test_an_env_that_cannot_be_seeded_says_so():
    class Strict(Bare):
        def reset(self, **kwargs):
            return super().reset(**kwargs)

    with warnings.catch_warnings(action="error"):
        env = DriveEnvWrapper(Bare())
        env.reset()
    for seeding in (lambda: DriveEnv(Bare, seed=0), lambda: env.set_seed(0)):
        with pytest.warns(UserWarning, match=r"Bare has neither reset\(seed=\) nor seed"):
            seeding()
    env = DriveEnvWrapper(Strict(), seed=0)
    with pytest.warns(UserWarning, match="rejects `seed`"):
        assert len(env.rollout(2)) == 1
    with pytest.raises(TypeError, match="'town'"):
        env.reset(town="Town01")


def test_a_copy_ignores_later_edits_to_the_arguments():
    params = {"length": 2}
    env = old(reset_params=params)
    params["length"] = 5
    assert len(env.rollout(9)) == len(copy.copy(env).rollout(9)) == 2


def test_names_that_torchrl_cannot_hold():
    class Awkward(NewStyle):
        number = spaces.Discrete(9)
        observation_space = spaces.Dict(
            shape=number, observation=number, outcome=number, car=spaces.Dict(device=number)
        )
        action_space = spaces.Dict(space=number)

        def look(self):
            return {"shape": 1, "observation": 2, "outcome": 3, "car": {"device": 4}}

        def step(self, action):
            return self.look(), action["space"], False, False, {}

    data = DriveEnvWrapper(Awkward()).rollout(2)[-1]
    keys = [
        "shape_",
        ("observation", "observation"),
        ("observation", "outcome"),
        ("car", "device_"),
    ]
    assert [data[key].item() for key in keys] == [1, 2, 3, 4]
    assert data["next", "reward"] == data["action", "space_"]


def test_a_failed_replay_leaves_no_file_and_harms_no_later_one(tmp_path, monkeypatch):
    def fill_the_disk(path, *args, **kwargs):
        path.write_bytes(b"GIF")
        raise OSError("No space left on device")

    env = old(replay_dir=tmp_path / "replays")
    with monkeypatch.context() as patch:
        patch.setattr("torchrl_envs_ext.driving.replay.write_video", fill_the_disk)
        with pytest.raises(OSError, match=r"replay could not be saved.*No space"):
            env.rollout(9)
    (tmp_path / "replays").rmdir()
    env.rollout(9)
    with Image.open(tmp_path / "replays/seed0-episode00001.gif") as video:
        assert video.n_frames == 4


def test_a_worker_reports_a_replay_that_fails_at_closing(tmp_path):
    folder = tmp_path / "replays"
    env = DriveEnv(OldStyle, action_space=CONTROLS, num_workers=1, replay_dir=folder)
    env.rollout(1)
    shutil.rmtree(folder)
    folder.touch()
    with pytest.raises(OSError, match="replay could not be saved"):
        env.close()
    assert env.is_closed and not env.worker_pids


def test_replays_hold_each_episode_and_overwrite_nothing(tmp_path):
    env = old(replay_dir=tmp_path, max_steps=2)
    env.rollout(9)
    with Image.open(tmp_path / "seed0-episode00000.gif") as video:  # Written at the end, at once.
        assert video.n_frames == 3
        video.seek(2)
        assert np.array_equal(video.convert("RGB"), env.image)
    env.set_seed(0)
    env.rollout(1)
    env.close()
    with Image.open(tmp_path / "seed0-episode00000-2.gif") as video:
        assert video.n_frames == 2
    assert env.closed and len(list(tmp_path.iterdir())) == 2


def test_rows_in_one_process_keep_their_own_replays(tmp_path):
    options = {"action_space": CONTROLS, "num_envs": 2, "num_workers": 0, "replay_dir": tmp_path}
    DriveEnv(OldStyle, **options).rollout(9)
    frames = []
    for path in tmp_path.iterdir():
        with Image.open(path) as video:
            frames.append(video.n_frames)
    assert frames == [4, 4]


def test_mistakes_are_named(tmp_path):
    with pytest.raises(ValueError, match="declares no action space"):
        DriveEnvWrapper(OldStyle())
    with pytest.raises(TypeError, match="has no reset"):
        DriveEnvWrapper("carla")
    with pytest.raises(TypeError, match="use DriveEnvWrapper"):
        DriveEnv(NewStyle())
    with pytest.raises(ValueError, match="cannot be batched"):
        old(num_envs=2)
    with pytest.raises(ValueError, match="Unknown replay_format"):
        old(replay_dir=tmp_path, replay_format="avi")
    with pytest.warns(UserWarning, match="no effect without replay_dir"):
        old(replay_format="mp4")
    with pytest.raises(ValueError, match="reset_params must be a dict"):
        old(reset_params="Town01")
    with pytest.warns(UserWarning, match="only Discrete and MultiBinary"):
        DriveEnv(NewStyle, action_space=spaces.MultiDiscrete([2, 3]), categorical_actions=False)
    with pytest.raises(ValueError, match='render_mode="rgb_array"'):
        DriveEnvWrapper(NewStyle(), replay_dir=tmp_path).reset()
    with pytest.raises(ValueError, match=r"\['birdview'\] has shape \(6, 8, 3\)"):
        old(observation_space=spaces.Dict(birdview=spaces.Box(0, 1, (4, 4, 3)))).reset()
    with pytest.raises(ValueError, match=r"no entry \['lidar'\]"):
        old(observation_space=spaces.Dict(lidar=spaces.Box(0, 1, (4,)))).reset()


def test_an_observation_that_is_no_array_can_be_left_out():
    class WithActor(OldStyle):
        def look(self):
            return {**super().look(), "actor": object()}

    with pytest.raises(TypeError, match=r"\['actor'\].*observation_space="):
        DriveEnvWrapper(WithActor(), action_space=CONTROLS)
    space = spaces.Dict(tick=spaces.Discrete(9))
    env = DriveEnvWrapper(WithActor(), action_space=CONTROLS, observation_space=space)
    assert env.rollout(2)["next", "tick"].flatten().tolist() == [1, 2]
