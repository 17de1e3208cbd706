import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from torchrl_envs_ext import CrafterEnv, gymnasium_env, gymnasium_vector_env


def test_a_vector_env_takes_a_seed_for_each_row():
    games = gymnasium_vector_env("commons_harvest__open", 2, num_players=2)
    seen, _ = games.reset(seed=np.array([5, 5, 9, 9]))
    assert games.torchrl_env.seeds == [5, 9]
    alone, _ = gymnasium_vector_env("commons_harvest__open", num_players=2).reset(seed=9)
    assert np.array_equal(seen["RGB"][2:], alone["RGB"])
    games.reset(seed=[None, None, 1, 1])
    assert games.torchrl_env.seeds == [5, 1]
    with pytest.raises(ValueError, match=r"row 1 .* has another"):
        games.reset(seed=[1, 2, 3, 3])
    with pytest.raises(ValueError, match="each of the 4 rows"):
        games.reset(seed=[1, 2])


def test_crafter_as_a_gymnasium_env():
    options = {"area": (16, 16), "length": 4}
    env = gymnasium.make(
        "torchrl_envs_ext.adapters.gymnasium:Crafter-v0", render_mode="rgb_array", **options
    )
    check_env(env.unwrapped, skip_render_check=True)
    expected = CrafterEnv(seed=3, **options).rollout(4)
    assert np.array_equal(env.reset(seed=3)[0], expected["pixels"][0])
    for step in expected:
        pixels, reward, terminated, truncated, info = env.step(step["action"].numpy())
        assert np.array_equal(pixels, step["next", "pixels"])
        assert np.array_equal(info["inventory"], step["next", "inventory"])
        assert reward == step["next", "reward"]
    assert truncated and not terminated
    assert np.array_equal(env.render(), pixels)
    with pytest.raises(ValueError, match="Leave out num_envs"):
        gymnasium_env("crafter", num_envs=2)
