"""Text and windows show the world's picture. SDL's dummy driver stands in for a display."""

import copy
import re
import sys

import gymnasium
import numpy as np
import pygame
import pytest
from gymnasium.utils.env_checker import check_env

from torchrl_envs_ext import gymnasium_env, gymnasium_vector_env, pettingzoo_env, sb3_vec_env
from torchrl_envs_ext.screens import as_ansi

KITCHEN = "collaborative_cooking__cramped"
TURN = 5
ACTIONS = {
    pettingzoo_env: {"player_0": TURN, "player_1": 0},
    gymnasium_env: TURN,
    gymnasium_vector_env: [TURN, 0],
}


@pytest.fixture(autouse=True)
def headless(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")


def world(env):
    picture = env.torchrl_env.render().numpy()
    return picture if picture.ndim == 3 else picture[0]


def colours(text):
    """Returns what a terminal would show, with a pixel for each half of a character."""
    block = r"\x1b\[38;2;(\d+);(\d+);(\d+);48;2;(\d+);(\d+);(\d+)m▀"
    lines = text.split("\n")
    assert all(re.fullmatch(rf"({block})+\x1b\[0m", line) for line in lines)
    halves = np.array([re.findall(block, line) for line in lines], int)
    return np.stack([halves[..., :3], halves[..., 3:]], 1).reshape(2 * len(lines), -1, 3)


def assert_text_shows(text, picture):
    height, width, _ = picture.shape
    means = picture.reshape(height // 4, 4, width // 4, 4, 3).mean((1, 3))
    np.testing.assert_allclose(colours(text), means, atol=1)


def assert_window_shows(picture):
    shown = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    scale = len(shown) // len(picture)
    assert scale > 1
    assert np.array_equal(shown, picture.repeat(scale, 0).repeat(scale, 1))


@pytest.mark.parametrize("factory", [pettingzoo_env, gymnasium_env])
def test_ansi_is_the_world_in_blocks(shut, factory):
    env = shut(factory(KITCHEN, render_mode="ansi", observations="tiles"))
    env.reset(seed=0)
    first = env.render()
    env.step(ACTIONS[factory])
    assert env.render() != first
    assert_text_shows(env.render(), world(env))


def test_each_row_gets_its_own_games_text(shut):
    envs = shut(gymnasium_vector_env(KITCHEN, 2, render_mode="ansi"))
    envs.reset(seed=0)
    envs.step([TURN, TURN, 0, 0])
    texts = envs.render()
    assert texts[0] != texts[2]
    for text, picture in zip(texts, envs.torchrl_env.render().numpy().repeat(2, 0), strict=True):
        assert_text_shows(text, picture)


def test_a_picture_of_any_size_becomes_text():
    assert colours(as_ansi(np.full((3, 9, 3), 7, np.uint8))).tolist() == [[[7] * 3] * 3] * 2


@pytest.mark.parametrize("factory", ACTIONS)
def test_the_window_follows_the_game_until_it_is_closed(shut, factory):
    env = shut(factory(KITCHEN, render_mode="human"))
    env.reset(seed=0)
    first = world(env)
    assert_window_shows(first)
    env.step(ACTIONS[factory])
    assert not np.array_equal(world(env), first)
    assert_window_shows(world(env))
    assert env.render() is None
    copy.deepcopy(env).close()  # It has drawn nothing, so it leaves the window alone.
    assert_window_shows(world(env))
    env.close()
    assert pygame.display.get_surface() is None


def test_envs_take_turns_at_the_window_and_leave_its_events(shut):
    kitchen, coins = (shut(gymnasium_env(name, render_mode="human")) for name in (KITCHEN, "coins"))
    for env in (kitchen, coins):
        env.reset(seed=0)
        assert_window_shows(world(env))
    coins.close()
    kitchen.step(0)
    assert_window_shows(world(kitchen))
    pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.K_w))
    kitchen.step(0)
    assert [event.key for event in pygame.event.get(pygame.KEYDOWN)] == [pygame.K_w]


def test_rllibs_mode_overrides_the_envs(shut):
    env = shut(pettingzoo_env(KITCHEN))
    env.reset()
    assert env.render() is None
    assert_text_shows(env.render("ansi"), env.state())
    assert env.render("human") is None
    assert_window_shows(env.state())
    with pytest.raises(ValueError, match="Unknown mode 'text'"):
        env.render("text")


@pytest.mark.filterwarnings("ignore:.*Box observation space m..imum value is")
@pytest.mark.parametrize("mode", ["ansi", "human"])
def test_gymnasiums_own_check(shut, mode):
    env_id = "torchrl_envs_ext.adapters.gymnasium:MeltingPot-v0"
    env = shut(gymnasium.make(env_id, name=KITCHEN, render_mode=mode)).unwrapped
    env.metadata = {**env.metadata, "render_fps": 1000}
    assert env.render_mode == mode
    check_env(env)


def test_a_window_that_no_one_can_see_is_reported(shut, monkeypatch):
    env = shut(gymnasium_env(KITCHEN, render_mode="human"))
    pygame.display.quit()
    monkeypatch.setenv("SDL_VIDEODRIVER", "no such driver")
    with pytest.raises(RuntimeError, match=r'No window could be opened.*"ansi"'):
        env.reset()
    monkeypatch.setenv("SDL_VIDEODRIVER", "offscreen")
    with pytest.warns(RuntimeWarning, match="off screen"):
        env.render()


@pytest.mark.parametrize("factory", ACTIONS)
def test_only_the_window_needs_pygame(shut, monkeypatch, factory):
    monkeypatch.setitem(sys.modules, "pygame", None)
    with pytest.raises(ImportError, match=r"pip install .*\[window\]"):
        factory(KITCHEN, render_mode="human")
    env = shut(factory(KITCHEN, render_mode="ansi"))
    env.reset()
    assert env.render()


def test_sb3_takes_only_pictures():
    with pytest.raises(ValueError, match="Valid: rgb_array"):
        sb3_vec_env(KITCHEN, render_mode="ansi")
