import functools
import sys
import types

import numpy as np
import pytest
import torch
from crafter import constants, objects
from crafter_scenes import act, face

from torchrl_envs_ext import CrafterEnv
from torchrl_envs_ext.crafter import captions, goals, tokens

small = functools.partial(CrafterEnv, area=16, seed=0)
ACHIEVEMENTS = [captions.phrase(name) for name in constants.achievements]


def meadow(env):
    """Resets, and leaves the player alone on grass."""
    env.reset()
    game = env._env
    game._world._mat_map[:] = game._world._mat_ids["grass"]
    for thing in game._world.objects[1:]:
        game._world.remove(thing)
    return game


def chop(env):
    face(env._env, "tree")
    return act(env, "do")


def test_caption_tells_what_is_seen_held_and_done(closing):
    env = closing(small(captions=True))
    game = meadow(env)
    assert act(env, "noop")["caption"] == "You see grass. You face grass. You have nothing."
    game._world[game._player.pos + np.array([4, -3])] = "lava"  # The view's corner.
    game._world[game._player.pos + np.array([0, 4])] = "diamond"  # Behind the inventory.
    game._player.inventory.update(food=4, wood_sword=1)
    data = chop(env)
    assert data["caption"] == (
        "You see grass, lava. You face grass. You have 1 wood, 1 wood sword. "
        "You are hungry. You just did collect wood."
    )
    assert data["success"] and data["reward"] == data["game_reward"]
    assert "goals" not in data and "scene" not in data
    game._world.add(objects.Plant(game._world, face(game, "grass", energy=6)))
    data = act(env, "sleep")
    assert "You face plant." in data["caption"]
    assert data["caption"].endswith("You are hungry, asleep.") and not data["success"]


def test_default_tokens_cover_the_longest_texts():
    inventory = dict.fromkeys(constants.items, 1)
    caption = captions.Scene(captions.THINGS, "ripe plant", True, inventory, {}).caption(
        ["make stone pickaxe", "wake up"]
    )
    for text in (caption, ", ".join(ACHIEVEMENTS), "You have nothing. 0 1 2 3 4 5 6 7 8 9"):
        ids = tokens.by_word(text)
        assert min(ids) > 1 and len(ids) <= 128
    # Trained policies depend on these.
    assert tokens.by_word("You see grass, moon. Wake_up") == [14, 15, 32, 3, 1, 2, 55, 56]


def test_tokens_are_padded_and_cut(closing):
    env = closing(small(task="collect_wood", max_seq_len=4))
    data = env.reset()
    assert [env.vocabulary[i] for i in data["goals_tokens"]] == [
        "collect",
        "wood",
        "<pad>",
        "<pad>",
    ]
    assert data["caption_tokens"].tolist() == tokens.by_word(data["caption"])[:4]
    assert data["previous_goals"] == "" and not data["previous_goals_tokens"].any()
    env = closing(small(task="eat cow", max_seq_len=9, tokenizer=str.encode, pad_id=255))
    assert env.reset()["goals_tokens"].tolist() == [*b"eat cow", 255, 255]
    assert env.vocabulary is None


@pytest.mark.parametrize(("reward", "paid"), [(True, 1), ("game", 1), ("both", 2), (False, 0)])
def test_a_task_pays_once_an_episode(closing, reward, paid):
    env = closing(small(task="Collect wood", reward=reward))
    for _ in range(2):
        face(meadow(env), "water")
        data = act(env, "do")
        assert data["success"] and not data["goal_success"] and data["game_reward"] == 1
        assert data["reward"] == (reward in ("game", "both"))
        data = chop(env)
        assert (data["reward"], data["goal_reward"], data["goal_success"]) == (paid, 1, True)
        assert (data["goals"], data["previous_goals"]) == ("", "collect wood")
        data = chop(env)
        assert data["success"] and not data["goal_success"] and data["reward"] == 0


def test_subgoals_lead_to_the_task(closing):
    env = closing(small(task="make_stone_pickaxe", subgoals=True))
    game = meadow(env)
    for material, action, expected in [
        ("tree", "do", "collect wood"),
        ("grass", "place_table", "place table"),
        ("table", "make_wood_pickaxe", "make wood pickaxe"),
        ("stone", "do", "collect stone"),
        ("table", "make_stone_pickaxe", "make stone pickaxe"),
    ]:
        face(game, material, wood=5)
        data = act(env, action)
        assert (data["previous_goals"], data["reward"]) == (expected, 1)
    assert data["goals"] == ""
    assert goals._plan("eat_plant") == ["collect_sapling", "place_plant", "eat_plant"]
    assert set(goals._plan("collect_diamond")) == {
        *(f"collect_{item}" for item in ("wood", "stone", "coal", "iron", "diamond")),
        *(f"make_{kind}_pickaxe" for kind in ("wood", "stone", "iron")),
        *("place_table", "place_furnace"),
    }


def test_oracle_offers_exactly_what_the_game_allows(closing):
    """Stages things beside the player, then tries every action on each in the real game."""
    env = closing(small(goals="oracle", area=3))
    rng, offered = np.random.default_rng(0), set()
    for _ in range(16):
        game = meadow(env)
        world, player = game._world, game._player
        world._mat_map[:] = rng.integers(1, 13, (3, 3))
        world[player.pos] = world[0, 0][0]
        player.inventory.update({k: rng.choice([0, 1, 4]) for k in list(constants.items)[4:]})
        player.inventory["energy"] = rng.choice([8, 9])
        kind = rng.choice([objects.Cow, objects.Zombie, objects.Skeleton, objects.Plant])
        creature = kind(world, player.pos, *[player] * (kind in (objects.Zombie, objects.Skeleton)))
        creature.pos, creature.health, creature.grown = np.array([0, 0]), 1, 301
        creature.update = lambda: None
        world[0, 0] = world[player.pos] = world[0, 1][0]  # So that it hides no material.
        world.add(creature)
        proposed = set(act(env, "noop")["goals"].split(", ")) - {""}
        assert proposed == _possible(game)
        offered |= proposed
    assert offered == set(ACHIEVEMENTS)


def _possible(game):
    world, player = game._world, game._player
    land, inventory = world._mat_map.copy(), player.inventory.copy()
    player.random = types.SimpleNamespace(uniform=lambda: 0)  # Saplings always come.
    for x, y in set(np.ndindex(3, 3)) - {(1, 1)}:
        player.facing = (x - 1, y - 1)
        for player.action in constants.actions[5:]:
            player._fatigue = 0
            player.update()
            if player.sleeping:
                player.inventory["energy"], player.action = 9, "noop"
                player.update()
            for thing in world.objects[2:]:
                world.remove(thing)
            world._mat_map[:], player.inventory = land, inventory.copy()
    return {captions.phrase(name) for name, count in player.achievements.items() if count}


def test_the_callable_is_asked_only_about_new_captions(closing):
    asked = []

    def model(caption):
        asked.append(caption)
        return "1. Collect wood.\n\n- collect_wood\n2) fly"

    env = closing(small(goals=model))
    meadow(env)
    captions_seen = [act(env, "noop")["caption"] for _ in range(3)]
    assert asked[1:] == captions_seen[:1]
    data = chop(env)
    assert (data["reward"], data["previous_goals"]) == (1, "collect_wood, fly")
    assert data["goals"] == "fly" and chop(env)["reward"] == 0


def test_an_action_is_judged_by_the_goals_that_it_was_given(closing):
    env = closing(small(goals=lambda caption: ["collect wood"] * ("1 wood" in caption)))
    meadow(env)
    assert [chop(env)["reward"] for _ in range(3)] == [0, 1, 0]


@pytest.mark.parametrize("fault", [lambda: 1 / 0, lambda: None, lambda: [3]])
def test_a_failing_callable_loses_no_reward(closing, fault):
    answers = [lambda: {"fly"}, fault, lambda: {"collect wood"}]
    env = closing(small(goals=lambda caption: answers.pop()()))
    meadow(env)
    with pytest.raises((ZeroDivisionError, TypeError), match=r"division|a string or strings"):
        chop(env)
    data = act(env, "noop")
    assert (data["reward"], data["goals"]) == (1, "fly")


def test_rows_keep_their_own_goals(closing):
    env = closing(small(task="collect_wood", num_envs=2, num_workers=0))
    env.reset()
    games = [simulator.env for simulator in env._rows.pool.simulator.simulators]
    for expected in ([1, 1], [1, 0]):
        for game in games:
            face(game, "tree")
        data = act(env, "do")
        assert data["reward"].flatten().tolist() == expected
        data = env.reset(data.exclude("reward").set("_reset", torch.tensor([[True], [False]])))
        assert list(data["goals"]) == ["collect wood", ""]


@pytest.mark.parametrize(("threshold", "paid"), [(0.5, 2), (0.51, 0)])
def test_own_similarity_and_threshold(closing, threshold, paid):
    def similarity(action, goal):
        return 0.5 * (action == "collect wood" and "tree" in goal)

    wishes = ["fell a tree", "hug a tree", "swim"]
    env = closing(small(goals=lambda _: wishes, similarity=similarity, threshold=threshold))
    meadow(env)
    assert chop(env)["reward"] == paid


def test_a_state_captioner_replaces_the_caption(closing):
    asked, moments = [], []

    def captioner(now):
        moments.append(now)
        return f"wood {now.inventory['wood']}"

    env = closing(
        small(
            state_captioner=captioner,
            captioner_size=(45, 54),
            goals=lambda c: asked.append(c) or [],
        )
    )
    meadow(env)
    first = env.render((45, 54))
    data = chop(env)
    assert data["caption"] == "wood 1" and asked == ["wood 0", "wood 1"]
    assert data["caption_tokens"][:3].tolist() == [*tokens.by_word("wood 1"), 0]
    assert not {"semantic", "position", "picture", "last_action"} & set(data.keys())
    start, now = moments
    assert (start.action, now.action, now.position, now.faces) == (None, "do", (8, 8), "grass")
    assert np.array_equal(start.pixels, first) and np.array_equal(now.pixels, env.render((45, 54)))
    assert np.array_equal(now.semantic, env._env._sem_view())
    assert now.caption() == "You see grass. You face grass. You have 1 wood."


def test_a_transition_captioner_decides_what_was_done(closing):
    def captioner(before, after):
        return ["go west", " "] if after.position[0] < before.position[0] else ""

    wishes = ["collect wood", "go west"]
    env = closing(small(transition_captioner=captioner, goals=lambda _: wishes))
    meadow(env)
    assert env.observe()["transition_caption"] == ""
    data = chop(env)
    assert data["success"] and data["reward"] == 0
    data = act(env, "move_left")
    assert (data["reward"], data["transition_caption"], data["goals"]) == (1, "go west", wishes[0])


def test_captioners_get_each_rows_frames_from_a_worker(closing):
    pairs = []

    def captioner(before, after):
        pairs.append((before.pixels, after.pixels))
        return after.action

    env = closing(small(transition_captioner=captioner, length=2, num_envs=2, num_workers=1))
    data = env.rollout(3, break_when_any_done=False).permute(1, 0).reshape(-1)
    for step, (before, after) in zip(data.unbind(0), pairs, strict=True):
        assert np.array_equal(step["pixels"], before)
        assert np.array_equal(step["next", "pixels"], after)
        assert step["next", "transition_caption"] == env.action_names[step["action"]]


@pytest.mark.parametrize("name", ["state_captioner", "transition_captioner"])
def test_a_captioner_must_return_text(closing, name):
    with pytest.raises(TypeError, match=f"{name} must return a string"):
        closing(small(**{name: lambda *_: None})).rollout(1)


@pytest.mark.parametrize("pay_attempts", [False, True])
def test_attempts_pay_only_if_asked_and_once(closing, pay_attempts):
    env = closing(small(goals=lambda _: ACHIEVEMENTS, pay_attempts=pay_attempts))
    game = meadow(env)
    for material, action, goal in [
        ("diamond", "do", "collect diamond"),
        ("diamond", "do", None),
        ("sand", "do", None),
        ("sand", "make_iron_sword", "make iron sword"),
        ("sand", "place_table", "place table"),
        ("sand", "move_down", None),
        ("cow", "do", "eat cow"),
        ("sand", "sleep", "wake up"),
        ("sand", "place_stone", None),  # Asleep.
    ]:
        position = face(game, material.replace("cow", "grass"), energy=3)
        if material == "cow":
            game._world.add(objects.Cow(game._world, position))
        data = act(env, action)
        paid = set(data["previous_goals"].split(", ")) - set(data["goals"].split(", "))
        assert paid == ({goal} if goal and pay_attempts else set()), action
        assert data["reward"] == len(paid) and not data["success"]
        assert "just did" not in data["caption"]


def test_embeddings_accept_a_paraphrase_and_no_other_action(closing):
    wishes = ["gather wood", "drink some water", "make a wooden pickaxe", "make stone pickaxe"]
    env = closing(small(goals=lambda _: wishes, similarity="embeddings"))
    game = meadow(env)
    data = chop(env)
    assert (data["reward"], data["goals"]) == (1, ", ".join(wishes[1:]))
    assert chop(env)["reward"] == 0
    face(game, "table")
    data = act(env, "make_wood_pickaxe")
    assert (data["reward"], data["goals"]) == (1, "drink some water, make stone pickaxe")

    env = closing(small(task="collect wood", similarity="embeddings", threshold=1))
    meadow(env)
    assert chop(env)["reward"] == 1


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(OSError, match="Could not load embedding_model"):
        small(goals="oracle", similarity="embeddings", embedding_model=tmp_path)


def test_missing_embeddings_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ImportError, match=r"pip install .*\[embeddings\]"):
        small(goals="oracle", similarity="embeddings", embedding_model=tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "collect_wod"}, "Did you mean 'collect_wood'"),
        ({"task": ["collect_wood"]}, "name of an achievement"),
        ({"task": "eat_cow", "goals": "oracle"}, "not both"),
        ({"goals": "eat_cow"}, "pass task"),
        ({"subgoals": True}, "needs a task"),
        ({"max_seq_len": 8}, "no effect without captions"),
        ({"captions": True, "max_seq_len": 0}, "max_seq_len must be at least 1"),
        ({"captions": True, "tokenizer": str.split}, "list of integers"),
        ({"similarity": "embeddings"}, "needs goals"),
        ({"goals": "oracle", "similarity": "embedding"}, "Did you mean 'embeddings'"),
        ({"goals": "oracle", "embedding_model": "x"}, "needs similarity='embeddings'"),
        ({"captions": True, "max_seq_len": 10**9}, "at most 65,536"),
        ({"captions": True, "pay_attempts": True}, "pay_attempts needs goals"),
        ({"goals": "oracle", "pay_attempts": "no"}, "True or False"),
        ({"state_captioner": "clip"}, "must be a function"),
        ({"captions": True, "captioner_size": 128}, "captioner_size needs"),
        ({"goals": "oracle", "threshold": 0}, "above 0"),
        ({"goals": "oracle", "threshold": float("nan")}, "finite"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        small(**options)


def test_a_threshold_for_exact_matches_warns():
    with pytest.warns(UserWarning, match="no effect on exact matches"):
        small(goals="oracle", threshold=0.5).close()
