"""`set_states` and `move`."""

import contextlib
import functools
import io

import pytest
import torch
import torchrl.collectors
from cases import pick
from paths import FIXTURES
from samples import LEVELS
from torchrl.envs import Transform
from world_edits import EditedPair

from torchrl_envs_ext import Collector, MeltingpotEnv, MeltingpotScenarioEnv
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.testing import assert_same

HARVEST, ACTION = "commons_harvest__open", ("agents", "action")
ORCHARD = "WWWWWWW\nWQ AAAW\nWP AAAW\nWQ AAAW\nWWWWWWW"
ENGINES = pytest.mark.parametrize("engine", ["native", "lua"])


@pytest.fixture
def orchard(closing):
    def make(**options):
        small = {
            "ascii_map": ORCHARD,
            "num_players": 2,
            "seed": 0,
            "events": True,
            "prefetch": False,
        }
        env = closing(MeltingpotEnv(HARVEST, **{**small, **options}))
        env.reset()
        return env

    return make


def played(env, frames, seed=0):
    torch.manual_seed(seed)
    return env.rollout(frames, auto_reset=False, tensordict=env.observe())


def step(env, *actions):
    return env.step(env.observe().set(ACTION, torch.tensor(actions)))["next"]


def grown(env):
    return env.objects("apple")["state"] == env.object_states["apple"].index("apple")


@pytest.mark.parametrize("name", pick(LEVELS, [HARVEST]))
def test_both_engines_play_on_alike(name):
    kinds = list(Blueprint(name).kinds)
    with contextlib.closing(EditedPair(name, seed=1)) as pair:
        for kind in kinds * (1 + 8 // len(kinds)):
            for verb in "set_states", "move":
                pair.edit(kind, verb)
                pair.play(6)
        pair.check_objects(kinds)
    assert pair.seen["made"] >= len(kinds)


def test_timers_run_alike_when_the_scene_changes_state_after_an_edit():
    with contextlib.closing(EditedPair("boat_race__eight_races", seed=1)) as pair:
        pair.play(60)  # The lights change in frame 65.
        pair.edit("apple", "set_states")
        pair.play(12)
        assert pair.seen["made"] == 1 and pair.envs[1].num_cycles == 72


@ENGINES
def test_removed_apples_are_gone_at_once_and_grow_back(orchard, engine):
    env = orchard(
        engine=engine, component_overrides={"DensityRegrow": {"regrowthProbabilities": [0, 0.2]}}
    )
    before, half = env.observe()["RGB"], torch.arange(9) % 2 == 0
    data = env.set_states("apple", "appleWait", where=half)
    assert grown(env).tolist() == (~half).tolist() and env.num_cycles == 0
    assert_same(data, env.observe())
    assert (data["RGB"] != before).any()
    for _ in range(60):
        step(env, 0, 0)
    assert grown(env).all()


@ENGINES
def test_what_an_edit_earns_comes_with_the_next_step(orchard, engine):
    barren = {"DensityRegrow": {"regrowthProbabilities": [0, 0]}}
    env = orchard(engine=engine, component_overrides=barren)
    step(env, 0, 0)
    shown = env.move("avatar", (4, 2), where=torch.tensor([False, True]))
    assert grown(env).sum() == 8 and not shown["agents", "events", "edible_consumed"].any()
    assert not shown["agents", "observation", "COLLECTIVE_REWARD"].any() and not env.events()
    later = step(env, 0, 0)["agents"]
    assert (
        later["reward"].flatten().tolist()
        == later["events", "edible_consumed"].flatten().tolist()
        == [0, 1]
    )
    assert [name for name, _ in env.events()] == ["edible_consumed"]
    assert not step(env, 0, 0)["agents", "reward"].any()


@ENGINES
def test_no_time_passes_in_an_edit(orchard, engine):
    def frames_away(editing):
        env = orchard(engine=engine, component_overrides={"Zapper": {"framesTillRespawn": 4.5}})
        env.set_states("avatar", "playerWait", where=torch.tensor([True, False]))
        while env.objects("avatar")["state"][0] == env.object_states["avatar"].index("playerWait"):
            if editing:
                env.set_states("wall", "wall")
            step(env, 0, 0)
        return env.num_cycles

    assert frames_away(True) == frames_away(False) == 5


@pytest.mark.parametrize(
    "options", [{}, {"engine": "lua", "num_workers": 0}, {"num_workers": 1}], ids=str
)
def test_an_impossible_edit_is_refused_in_every_row(orchard, options):
    env, twin = orchard(num_envs=2, **options), orchard(num_envs=2)
    for each in env, twin:
        played(each, 3)
        each.set_states("apple", "appleWait", where=torch.arange(9) == 4)
    targets = torch.tensor([[[5, 1], [5, 3]], [[5, 1], [0, 0]]])
    with pytest.raises(
        ValueError, match=r"in row 1: .*avatar 1 cannot move to \(0, 0\).* Nothing was edited"
    ):
        env.move("avatar", targets)
    assert env.state_dict()["rows"] == twin.state_dict()["rows"]
    assert_same(played(env, 10), played(twin, 10))


@ENGINES
def test_a_state_whose_cell_is_taken_is_refused(orchard, engine):
    env, first = orchard(engine=engine), torch.tensor([True, False])
    home = env.objects("avatar")["position"][0]
    env.set_states("avatar", "playerWait", where=first)
    env.move("avatar", home, where=~first)
    with pytest.raises(ValueError, match="avatar 0 cannot become 'player1'"):
        env.set_states("avatar", "player1", where=first)
    with pytest.raises(ValueError, match="player2"):
        env.set_states("avatar", "player2", where=first)


@pytest.mark.parametrize(
    ("verb", "arguments", "words"),
    [
        ("set_states", ("aple", "apple"), "Did you mean 'apple'"),
        ("set_states", ("apple", "applewait"), "Did you mean 'appleWait'"),
        ("set_states", ("apple", 99), "below 16; got 99"),
        ("set_states", ("apple", 0.5), "a name from object_states"),
        ("set_states", ("apple", "apple", [0, 1]), "a bool mask"),
        ("set_states", ("apple", "apple", [True, False]), r"does not broadcast to \(9,\)"),
        ("move", ("apple", (7, 1)), "off the map, which is 7 cells wide and 5 high"),
        ("move", ("apple", (1.5, 1)), "whole numbers"),
        ("move", ("apple", 1), "does not broadcast"),
    ],
)
def test_bad_arguments_are_named(orchard, verb, arguments, words):
    with pytest.raises(ValueError, match=words):
        getattr(orchard(), verb)(*arguments)


def edited_episode(env):
    """Edits at the start, and around a reseed, since a move draws from the generator."""
    env.set_states("apple", "appleWait", where=torch.arange(9) < 3)
    played(env, 4)
    for x in 3, 4:
        env.restore(env.snapshot(), reseed=True)
        env.move("avatar", (x, 3), where=torch.tensor([True, False]))
    env.restore(env.snapshot(), reseed=True)
    played(env, 3)
    env.move("avatar", (5, 2), where=torch.tensor([False, True]))


@ENGINES
def test_states_and_snapshots_hold_the_edits(orchard, engine):
    env = orchard(frame_skip=2)
    edited_episode(env)
    torch.save(env.state_dict(), file := io.BytesIO())
    snapshot, later = env.snapshot(), played(env, 30)
    other, state = orchard(engine=engine, frame_skip=2), torch.load(io.BytesIO(file.getvalue()))
    other.load_state_dict(state)
    assert_same(played(other, 30), later)
    other.restore(snapshot)
    assert_same(played(other, 30), later)
    assert torch.equal(list(other.replay(state))[-1]["RGB"], later["RGB"][0])


def test_a_stored_state_with_edits_opens(orchard):
    env, again = orchard(), orchard()
    edited_episode(env)
    again.load_state_dict(torch.load(FIXTURES / "env_state_v3.pt", weights_only=True))
    assert_same(played(again, 20), played(env, 20))


def test_a_scenario_is_edited_and_saved(closing):
    make = functools.partial(MeltingpotScenarioEnv, f"{HARVEST}_0", background="random", seed=0)
    env, other = closing(make()), closing(make(engine="lua"))
    env.rollout(3)
    env.set_states("apple", "appleWait")
    other.load_state_dict(env.state_dict())
    assert not grown(other).any()
    assert_same(played(env, 5), played(other, 5))


class Blight(Transform):
    def _step(self, data, following):
        env = self.parent
        due = torch.tensor(env.num_cycles) == 4
        return following.update(env.set_states("apple", "appleWait", where=due[:, None]))


@pytest.mark.parametrize("kind", [Collector, torchrl.collectors.Collector])
def test_a_transform_edits_in_either_collector(orchard, kind):
    env = orchard(num_envs=2, watch=["apple"], max_steps=6)
    batch = kind(env.append_transform(Blight()), frames_per_batch=24).next()
    left = (batch["next", "objects", "apple", "state"] == 0).any(-1)
    assert left.tolist() == [[True, True, True, False, False, False] * 2] * 2
    assert torch.equal(batch["RGB"][:, 4], batch["next", "RGB"][:, 3])
    assert batch["next", "done"][:, 5].all()


def test_our_collector_follows_an_edit_between_batches_and_torchrls_is_told(orchard):
    env = orchard(num_envs=2)
    collector = Collector(env, frames_per_batch=4)
    first = collector.next()
    shown, second = env.set_states("apple", "appleWait"), collector.next()
    assert torch.equal(second["RGB"][:, 0], shown["RGB"])
    assert torch.equal(first["collector", "traj_ids"], second["collector", "traj_ids"])
    collector = torchrl.collectors.Collector(env, frames_per_batch=4)
    env.set_states("apple", "appleWait")
    with pytest.raises(RuntimeError, match="edited under a collector"):
        collector.next()
