import copy
import functools
import subprocess
import sys

import crafter
import numpy as np
import pytest
import torch
from cases import conformance_checks
from crafter import constants, objects
from crafter_scenes import Stock, act, always, face
from PIL import Image
from torchrl.collectors import Collector
from torchrl.envs import ToTensorImage, TransformedEnv

from torchrl_envs_ext import CrafterEnv, CrafterWrapper, testing
from torchrl_envs_ext.crafter.game import CrafterGame
from torchrl_envs_ext.crafter.painter import Painter

small = functools.partial(CrafterEnv, area=16, seed=0)


@pytest.mark.parametrize("check", conformance_checks())
def test_conforms(check):
    def make(**kwargs):
        if "num_envs" in kwargs:  # Starting a worker costs a second, so only one check does.
            kwargs["num_workers"] = int(check is testing.check_closing)
        return CrafterEnv(area=20, length=12, frame_stack=2, goals="oracle", **kwargs)

    check(make, 30)


@pytest.mark.oldest
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"size": 84, "grayscale": True, "goals": "oracle"},
        {"semantic": True, "position": True, "transition_captioner": lambda *_: "wait"},
    ],
)
def test_specs(options):
    testing.check_specs(functools.partial(small, num_workers=0, **options))


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.sweep) for n in range(1, 12))]
)
def test_plays_and_draws_as_stock_through_a_night(closing, seed):
    env = closing(CrafterEnv(seed=seed, semantic=True, position=True))
    data = env.reset()
    stock = Stock(seed=env.episode_seed)
    assert np.array_equal(data["pixels"], stock.reset())
    seen = set()
    for action in np.random.default_rng(seed).integers(17, size=320):
        for game in (stock, env._env):
            game._player.health = max(game._player.health, 8)
        picture, reward, done, info = stock.step(action)
        data = env.step_mdp(step := env.step(data.set("action", torch.tensor(action))))
        assert np.array_equal(data["pixels"], picture), stock._step
        assert step["next", "reward"] == data["game_reward"] == np.float32(reward)
        assert data["inventory"].tolist() == [info["inventory"][k] for k in env.inventory_names]
        counts = [info["achievements"][k] for k in env.achievement_names]
        assert data["achievements"].tolist() == counts
        assert data["done"] == done
        assert np.array_equal(data["semantic"], info["semantic"])
        assert np.array_equal(data["position"], info["player_pos"])
        seen.add((stock._world.daylight < 0.5, stock._player.sleeping))
        if done:
            break
    assert np.array_equal(env._env._sem_view(), stock._sem_view())
    assert seed or len(seen) == 4


@pytest.mark.parametrize(
    ("seed", "area"),
    [(1, (64, 64)), (2, (30, 47)), (3, (3, 3))]
    + [pytest.param(n, (64, 64), marks=pytest.mark.sweep) for n in range(4, 60)],
)
def test_worlds_are_stock(seed, area):
    stock, ours = crafter.Env(area, seed=seed), crafter.Env(area)
    stock.reset()
    CrafterGame(ours).reset(seed)
    assert np.array_equal(ours._world._mat_map, stock._world._mat_map)
    assert np.array_equal(ours._world._obj_map, stock._world._obj_map)
    assert np.array_equal(ours._sem_view(), stock._sem_view())
    assert ours._world.random.uniform() == stock._world.random.uniform()


@pytest.mark.parametrize(
    ("height", "width", "view"), [(84, 84, 9), (18, 18, 9), (100, 131, 9), (150, 90, (6, 12))]
)
def test_every_sprite_is_stock_at_any_size_and_hour(height, width, view):
    env = crafter.Env(area=(5, 6), view=view, size=(width, height))
    game, painter = CrafterGame(env), Painter(env, height, width)
    game.reset(0)
    world, player = env._world, env._player
    free = [cell for cell in np.ndindex(world.area) if world[cell][1] is None]
    for index, cell in enumerate(free):
        world[cell] = constants.materials[index % len(constants.materials)]
    things = [objects.Arrow(world, free.pop(), way) for way in player.all_dirs]
    things += [kind(world, free.pop(), player) for kind in (objects.Zombie, objects.Skeleton)]
    things += [kind(world, free.pop()) for kind in (objects.Cow, objects.Plant, objects.Plant)]
    things[-1].grown = 301
    for thing in things:
        world.add(thing)
    for hour, env._step in enumerate(range(0, 300, 17)):
        env._update_time()
        player.sleeping, player.facing = hour % 3 == 0, player.all_dirs[hour % 4]
        player.inventory = {item: (hour + i) % 10 for i, item in enumerate(player.inventory)}
        picture = painter.paint(game._look())
        world.random = np.random.default_rng([0, env._step])
        assert np.array_equal(picture, env.render()), env._step


def test_the_map_and_position_are_optional_and_named(closing):
    plain = {"pixels", "inventory", "achievements", "game_reward"}
    assert set(closing(small()).observation_spec.keys()) == plain
    env = closing(small(area=(16, 20), semantic=True, position=True))
    assert set(env.observation_spec.keys()) == {*plain, "semantic", "position"}
    env.reset()
    face(env._env, "diamond")
    data = act(env, "noop")
    assert data["semantic"].shape == (16, 20) and data["position"].tolist() == [8, 10]
    assert [env.semantic_names[i] for i in data["semantic"][8, 10:12]] == ["player", "diamond"]


def test_rendering_and_size_change_nothing(closing):
    envs = plain, watched, large = [closing(small(size=size)) for size in (64, 64, 84)]
    for env in envs:
        env.reset()
        env._env._step = 170  # Night.
    for action in ["move_left", "do", "move_up"] * 8:
        first, second, third = (act(env, action) for env in envs)
        testing.assert_same(first, second)
        testing.assert_same(first.exclude("pixels"), third.exclude("pixels"))
        assert torch.equal(watched.render(), first["pixels"])
        assert torch.equal(watched.render(84), third["pixels"])
    assert plain._env._world.daylight < 0.5
    assert len({env._env._world.random.uniform() for env in envs}) == 1
    assert large.render((40, 50)).shape == (40, 50, 3)


@pytest.mark.parametrize("grayscale", [False, True])
def test_stack_holds_the_last_pictures_and_restarts(closing, grayscale):
    env = closing(small(size=84, grayscale=grayscale, frame_stack=3, frame_skip=2))

    def picture():
        image = Image.fromarray(env.render().numpy())
        return np.atleast_3d(image.convert("L") if grayscale else image)

    for _ in range(2):
        data, history = env.reset(), [picture()] * 3
        for action in ("move_left", "move_up", "move_right", "noop"):
            assert np.array_equal(data["pixels"], np.concatenate(history[-3:], -1))
            data = act(env, action)
            history.append(picture())


def test_death_terminates_and_the_limit_truncates(closing):
    env = closing(small(length=2))
    for actions, flags in [
        (["move_down"], (True, False)),
        (["noop", "noop"], (False, True)),
        (["noop", "move_down"], (True, True)),
    ]:
        env.reset()
        face(env._env, "lava")
        *_, last = (act(env, action) for action in actions)
        assert (last["terminated"].item(), last["truncated"].item()) == flags


def test_the_games_reward_stays_available_and_sums_over_skipped_frames(closing):
    env = closing(small(reward=False, frame_skip=3))
    assert env.reset()["game_reward"] == 0
    face(env._env, "water")
    data = act(env, "do")
    assert (data["reward"], data["game_reward"]) == (0, 1)
    assert data["achievements"][env.achievement_names.index("collect_drink")] == 3
    assert act(env, "do")["game_reward"] == 0


def test_workers_play_as_single_envs(closing):
    options = {"length": 6, "frame_stack": 2, "goals": lambda caption: caption.split(".")}
    batch = closing(small(num_envs=3, num_workers=2, **options))
    played = batch.rollout(15, break_when_any_done=False)
    last = batch.observe()
    assert batch.render(32).shape == (3, 32, 32, 3)
    testing.assert_same(last, batch.observe(), "The texts before and after a call to the workers")
    assert all(last["caption"])
    for row, seed in enumerate(batch.seeds):
        env = closing(small(seed=seed, **options))
        data = env.reset()
        for expected in played[row].unbind(0):
            step, data = env.step_and_maybe_reset(data.set("action", expected["action"]))
            testing.assert_same(step["next"], expected["next"])


@pytest.mark.oldest
def test_collects_images_and_text(closing):
    base = small(
        size=84, grayscale=True, frame_stack=4, length=3, goals="oracle", num_envs=2, num_workers=0
    )
    env = closing(TransformedEnv(base, ToTensorImage()))
    collector = Collector(env, frames_per_batch=16, total_frames=16)
    (batch,) = collector
    assert batch["pixels"].shape == (2, 8, 4, 84, 84)
    assert batch["next", "truncated"].sum() == 4
    for step in batch.reshape(-1).unbind(0):
        words = [base.vocabulary[token] for token in step["caption_tokens"] if token]
        assert "".join(words) == step["caption"].lower().replace(" ", "")


def test_wrapper_takes_its_settings_from_the_game(closing):
    game = crafter.Env(area=(16, 20), view=(9, 7), size=(90, 70), reward=False, length=4, seed=5)
    wrapper = closing(CrafterWrapper(game))
    built = CrafterEnv(area=(16, 20), view=(9, 7), size=(70, 90), reward=False, length=4, seed=5)
    first = closing(built).rollout(9, always("do"))
    for env in (wrapper, closing(copy.deepcopy(wrapper))):
        testing.assert_same(first, env.rollout(9, always("do")))
    assert first.shape == (4,)
    assert np.array_equal(game.render(), wrapper.render())
    wrapper.reset()
    face(game, "tree")
    data = act(wrapper, "do")
    assert (data["reward"], data["game_reward"]) == (0, 1)
    assert game.step(0)[3]["semantic"].shape == (16, 20)


def test_wrapper_keeps_a_subclass_rules(closing):
    class Rich(crafter.Env):
        def reset(self):
            picture = super().reset()
            self._player.inventory["diamond"] = 3
            return picture

        def step(self, action):
            picture, reward, _, info = super().step(action)
            return picture, reward + 7, True, info

    env = closing(CrafterWrapper(Rich(area=(16, 16)), seed=0))
    assert env.reset()["inventory"][env.inventory_names.index("diamond")] == 3
    plain = closing(small())
    plain.reset()
    assert np.array_equal(env._env._sem_view(), plain._env._sem_view())
    data = act(env, "noop")
    assert (data["reward"], data["terminated"], data["truncated"]) == (7, True, False)


def test_wrapper_refusals():
    class Drawn(crafter.Env):
        def render(self, size=None):
            return super().render(size)[::-1]

    game = crafter.Env()
    with pytest.raises(TypeError, match=r"env\.unwrapped"):
        CrafterWrapper(crafter.Recorder(game, None))
    with pytest.raises(TypeError, match="draws its own"):
        CrafterWrapper(Drawn())
    with pytest.raises(TypeError, match=r"Pass length to crafter\.Env"):
        CrafterWrapper(game, length=3)
    with pytest.raises(ValueError, match="cannot be batched"):
        CrafterWrapper(game, num_envs=2)
    with pytest.warns(UserWarning, match="will not repeat"):
        CrafterWrapper(crafter.Env(seed="one")).close()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 17}, "size must be at least 18"),
        ({"size": (84, 84, 1)}, "pair of integers"),
        ({"size": 84.0}, "size must be an integer"),
        ({"frame_stack": 0}, "frame_stack must be at least 1"),
        ({"length": 0}, "length must be at least 1"),
        ({"area": 0}, "area must be at least 1"),
        ({"view": 5}, "at least 7 rows"),
        ({"reward": "goals"}, "Did you mean 'goal'"),
        ({"reward": "goal"}, "needs goals"),
        ({"recorder": "runs"}, r"CrafterRecorder\(directory\)"),
        ({"size": 10**5}, "size must be at most 4,096"),
        ({"area": 10**5}, "area must be at most 1,024"),
        ({"view": 1000, "size": 2000}, "view must be at most 256"),
        ({"frame_stack": 10**6}, "at most 1,024"),
        ({"num_envs": 10**6}, "num_envs must be at most 4,096"),
        ({"num_envs": 64, "size": 4096}, r"3\.0 GiB, and the limit is 2 GiB"),
        *(
            ({flag: "no"}, f"{flag} must be True or False")
            for flag in ("grayscale", "captions", "semantic", "position", "subgoals")
        ),
        ({"greyscale": True}, "greyscale"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        small(**options)


def test_bad_calls_leave_the_episode_going(closing):
    env = closing(small())
    with pytest.raises(RuntimeError, match="reset"):
        env.render()
    data = env.reset()
    with pytest.raises(ValueError, match="size must be at least"):
        env.render(4)
    with pytest.raises(TypeError, match="only `seed`"):
        env.reset(level=2)
    with pytest.raises(ValueError, match="17"):
        env.step(data.set("action", torch.tensor(17)))
    act(env, "noop")
    assert env._env._step == 1


def test_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "crafter", None)
    with pytest.raises(ImportError, match=r"pip install .*\[crafter\]"):
        CrafterEnv()


def test_workers_need_no_torch():
    code = "import sys, torchrl_envs_ext.crafter.simulator; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-P", "-c", code]).returncode == 0
