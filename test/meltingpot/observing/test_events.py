import collections
import re
import shutil

import numpy as np
import pytest
import torch
from torchrl.envs.utils import check_env_specs

from torchrl_envs_ext import MeltingpotEnv, MeltingpotScenarioEnv
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.observing import events
from torchrl_envs_ext.meltingpot.stock import source

ARENA = "prisoners_dilemma_in_the_matrix__arena"


def counts(data, group="agents"):
    return {name: value.squeeze(-1).tolist() for name, value in data[group, "events"].items()}


def as_dict(payload):
    return dict(zip(payload[1::2], payload[2::2], strict=True))


def plain(raw):
    return [(name, [np.asarray(item).tolist() for item in payload]) for name, payload in raw]


def play(env, action):
    return env.step(env.observe().set(("agents", "action"), action))["next"]


def test_counts_agree_with_the_raw_events_and_the_rewards(closing):
    env = closing(MeltingpotEnv("commons_harvest__open", events=True, seed=0, world_rgb=False))
    names = ["edible_consumed", "zap", "zap_target"]
    assert counts(env.reset()) == {name: [0] * 7 for name in names}
    assert [name for name, _ in env.events()] == ["AvatarStarted"] * 7
    totals = collections.Counter()
    for action in torch.randint(8, (150, 7), generator=torch.Generator().manual_seed(0)):
        data = play(env, action)
        expected = {name: [0] * 7 for name in names}
        for name, payload in env.events():
            for field, index in as_dict(payload).items():
                key = f"{name}_target" if field == b"target" else name
                expected[key][int(index) - 1] += 1
                totals[key] += 1
        assert counts(data) == expected
        assert data["agents", "reward"].flatten().tolist() == expected["edible_consumed"]
    assert min(totals[name] for name in names) > 0
    assert counts(env.observe()) == expected


def test_skipped_frames_are_summed_in_each_row_of_a_batch(closing):
    options = {"events": True, "world_rgb": False}
    batch = closing(MeltingpotEnv(ARENA, seed=1, frame_skip=3, num_envs=2, **options))
    single = closing(MeltingpotEnv(ARENA, seed=batch.seeds[1], **options))
    batch.reset(), single.reset()
    seen = 0
    for action in torch.randint(8, (40, 2, 8), generator=torch.Generator().manual_seed(0)):
        skipped = play(batch, action)[1]["agents", "events"]
        frames, raw = [], []
        for _ in range(3):
            frames.append(play(single, action[1])["agents", "events"])
            raw += single.events()
        assert (torch.stack(frames).sum(0) == skipped).all()
        assert plain(batch.events()[1]) == plain(raw)
        seen += len(raw) > len(single.events())
    assert seen


def test_counting_changes_nothing_else_and_raw_events_need_no_counting(closing):
    name = "commons_harvest__open"
    on, off = (closing(MeltingpotEnv(name, seed=2, events=flag)) for flag in (True, False))
    with pytest.raises(RuntimeError, match="reset"):
        off.events()
    on.reset(), off.reset()
    seen = 0
    for action in torch.randint(8, (60, 7), generator=torch.Generator().manual_seed(0)):
        counted, bare = play(on, action), play(off, action)
        assert ("agents", "events") not in bare.keys(True)
        assert (counted.exclude(("agents", "events"), ("agents", "on_map")) == bare).all()
        assert plain(on.events()) == plain(off.events())
        seen += len(on.events())
    assert seen


def test_a_scenario_counts_for_its_focal_players(closing):
    focal = [False, True, False, False, True, True, False]
    options = {"is_focal": focal, "background": "random", "frame_skip": 2, "seed": 0}
    env = closing(MeltingpotScenarioEnv("commons_harvest__open", events=True, **options))
    torch.manual_seed(0)
    after = env.rollout(60)["next", "agents"]
    assert after["reward"].any()
    assert after["reward"].equal(after["events", "edible_consumed"].double())


def test_raw_events_are_not_given_with_frames_missing(closing):
    env = closing(MeltingpotEnv("collaborative_cooking__cramped", frame_skip=2))
    env.reset()
    with pytest.raises(RuntimeError, match="events=True"):
        env.events()


@pytest.mark.oldest
def test_specs_hold_with_groups_and_over_episodes(closing):
    env = closing(MeltingpotEnv("daycare", events=True, group_map="roles", max_steps=2, seed=0))
    check_env_specs(env, break_when_any_done=False)
    assert env.observation_spec["child", "events", "fruit_eaten"].shape == (1, 1)


def test_every_stock_event_is_counted_unless_it_names_no_player():
    root = source.root()
    written, counted = set(), set()
    for file in (root / "meltingpot/lua").rglob("*.lua"):
        written.update(re.findall(r"""events:add\(\s*['"](\w+)""", file.read_text()))
    for level in (root / "meltingpot/lua/levels").iterdir():
        for declared in events._components(root, level).values():
            counted.update(name for name, _ in declared)
    nobody = "AvatarStarted hill_captured race_start reaction vote_round vote_sussed win"
    assert written - counted == set(nobody.split())


def test_every_field_that_looks_like_a_player_is_known():
    fields = set()
    for file in (source.root() / "meltingpot/lua").rglob("*.lua"):
        lua = file.read_text()
        for call in re.finditer(r"events:add\(", lua):
            fields.update(re.findall(r"""['"](\w+)['"]""", events._arguments(lua, call.end())))
    indices = {field for field in fields if field.endswith(("_index", "_idx"))}
    assert indices - set(events._SUFFIXES) == {"boat_index"}


def test_odd_payloads():
    declared = [
        ("vote", "player_index"),
        ("vote", "vote_index"),
        ("turn_on_crown", "player_index"),
        ("interaction", "row_player_idx"),
        ("interaction", "col_player_idx"),
    ]
    counted = {(e, field): ("events", e + events._SUFFIXES[field]) for e, field in declared}
    counter = events.EventCounter(counted, players=2)
    one, two, three = (np.array(value) for value in (1.0, 2.0, 3.0))
    pair = [b"dict", b"row_player_idx", two, b"col_player_idx", one, b"row_inventory", np.ones(2)]
    counter.add([("vote", [b"dict", b"player_index", one, b"vote_index", three])])
    counter.add([("turn_on_crown", [b"avg paddle", one, b"player_index", two])])
    counter.add([("interaction", pair), ("interaction", pair), ("win", [b"dict"])])
    out = {key: np.full(2, 9) for key in counted.values()}
    counter.finish_step(out)
    assert {key[1]: value.tolist() for key, value in out.items()} == {
        "interaction": [2, 2],
        "turn_on_crown": [0, 1],
        "vote": [1, 0],
        "vote_target": [0, 0],
    }


def test_a_level_of_the_users_own_has_its_events_counted(closing, tmp_path):
    level = shutil.copytree(source.root() / "meltingpot/lua/levels/coins", tmp_path / "mine")
    lua = (level / "components.lua").read_text()
    method = """
function PlayerCoinType:update()
  -- events:add('remark', 'dict', 'player_index', 1)
  events:add('tick', 'dict', 'source', self.gameObject:getComponent('Avatar'):getIndex(),
             'target', 2)
end
"""
    lua = lua.replace("local allComponents", f"{method}local allComponents")
    (level / "components.lua").write_text(lua)
    config = catalogue.get_config("coins").unlock()
    build = config.lab2d_settings_builder
    config.lab2d_settings_builder = lambda **kwargs: {
        **build(**kwargs),
        "levelName": "mine",
        "levelDirectory": str(tmp_path),
    }
    env = closing(MeltingpotEnv(config, events=True, seed=0))
    env.reset()
    step = counts(play(env, torch.zeros(2, dtype=torch.long)))
    assert step == {"coin_consumed": [0, 0], "tick": [1, 1], "tick_target": [0, 2]}


@pytest.mark.sweep
@pytest.mark.parametrize("name", catalogue.substrates())
def test_no_substrate_reports_a_player_without_a_count(closing, name):
    env = closing(MeltingpotEnv(name, events=True, seed=0, world_rgb=False, prefetch=False))
    torch.manual_seed(0)
    data = env.reset()
    for _ in range(300):
        data = env.rand_step(data)["next"]
        for event, payload in env.events():
            fields = {item.decode() for item in payload if isinstance(item, bytes)}
            if fields.intersection(events._SUFFIXES):
                assert data["agents", "events", event].any()
        if data["done"]:
            break
