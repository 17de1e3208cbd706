"""Our puppeteers against stock's classes, on the same observations and the same seeds."""

import collections
import dataclasses
import functools
import random
import shutil

import dm_env
import numpy as np
import pytest

from torchrl_envs_ext import MeltingpotScenarioEnv
from torchrl_envs_ext.meltingpot.bots import puppeteers
from torchrl_envs_ext.meltingpot.bots.base import Bot, BotRunner, stock_timesteps
from torchrl_envs_ext.meltingpot.bots.catalogue import bot_configs
from torchrl_envs_ext.meltingpot.bots.puppeteers import recognition
from torchrl_envs_ext.meltingpot.catalogue import stock
from torchrl_envs_ext.meltingpot.stock.seeding import seeded_globals

PUPPETS = collections.defaultdict(list)
for _name, _config in bot_configs().items():
    if _config.puppeteer_builder:
        PUPPETS[_config.puppeteer_builder.func.__name__].append(_name)

TREMBLES = "stag_hunt_in_the_matrix__repeated__puppet_tft_tremble_margin_1"
SIGNALS = "NUM_OTHERS_WHO_CLEANED_THIS_STEP", "MISMATCHED_COIN_COLLECTED_BY_PARTNER"
# Black, dim, and each colour bright.
PICTURES = np.array([[0] * 3, [50] * 3, [160, 0, 9], [9, 160, 0], [0, 9, 160]], np.uint8)
PICTURES = np.broadcast_to(PICTURES[:, None, None], (5, 2, 2, 3))


class MadeUpGames:
    """Stands in for `BotObservations`: three rows of three players, with eventful streams."""

    cell_size, world_names = 2, ()

    def __init__(self, seed, frames, resources):
        rng, shape = np.random.default_rng(seed), (frames, 3, 3)

        def spells(values, length):
            return rng.choice(values, (frames // length + 1, 3, 3)).repeat(length, 0)[:frames]

        traded = rng.integers(0, 4, (*shape, 2, resources)) + rng.choice([0, 0.5], (*shape, 2, 1))
        traded[rng.random(shape) < 0.4] = -1
        held = rng.integers(0, 4, (*shape, resources)) * rng.choice([0, 1, 6], (*shape, resources))
        signal = rng.poisson(spells([0, 0, 0, 0.03, 0.3, 1], 90)).astype(float)
        self.codes = spells([0, 0, 0, 1, 1, 1, 2, 3, 4], 20)[..., None, None] * np.ones((1, 2), int)
        self.codes[..., 0] *= rng.random((*shape, 1)) < 0.7
        self.streams = {
            "INVENTORY": held.astype(float),
            "INTERACTION_INVENTORIES": traded,
            **dict.fromkeys(SIGNALS, signal),
            "RGB": PICTURES[self.codes].swapaxes(4, 5).reshape(*shape, 2, 4, 3),
        }
        self.names, self.time = list(self.streams), 0
        self.frames, self.rewards = np.zeros(3, np.int64), np.zeros((3, 3))

    def read_each(self, name, rows, players):
        return self.streams[name][self.time, rows, players]

    def codes_each(self, rows, players):
        return self.codes[self.time, rows, players]

    def cell_pictures(self, first):
        return PICTURES[first : self.codes[: self.time + 1].max() + 1]

    def timestep(self, row, player):
        kind = dm_env.StepType.MID if self.frames[row] else dm_env.StepType.FIRST
        seen = {name: stream[self.time, row, player] for name, stream in self.streams.items()}
        return dm_env.TimeStep(kind, 0.0, 1.0, seen)


class StockSlot:
    """Stock's puppeteer for one slot, on Python's global generator, as `PuppetPolicy` calls it."""

    def __init__(self, builder, players, slot_seed):
        self.players, self.slot_seed, self.draws = players, slot_seed, random.Random(slot_seed)
        random.seed(self.draws.getrandbits(64))
        self.puppeteer, self.states, self.network_seeds = builder(), [], []
        for _ in players:
            self.states.append(self.puppeteer.initial_state())
            self.network_seeds.append(random.getrandbits(32))

    def goals(self, timesteps):
        random.seed(self.draws.getrandbits(64))
        for i, timestep in enumerate(timesteps):
            timestep, self.states[i] = self.puppeteer.step(timestep, self.states[i])
            yield timestep.observation["GOAL"]


@pytest.fixture(autouse=True)
def generators_put_back():
    with seeded_globals(0):
        yield


def compare(bot, seed, frames):
    """Returns the goals that were given, and the number of seeds that ours asked for."""
    builder = bot_configs()[bot].puppeteer_builder
    three = any(game in bot for game in ("coordination", "scissors", "gift"))
    games = MadeUpGames(seed, frames, 3 if three else 2)
    ours, slots, given, asked = puppeteers.join(bot, games), {}, set(), []
    # Row 2 begins late, and row 0 has a second episode, with other players.
    starts = {0: (0, (0, 2)), 2: (2, (1,)), frames * 3 // 4: (0, (2,))}

    def seed_of(row):
        asked.append((games.time, row))
        return puppeteers.frame_seed(slots[row].slot_seed, int(games.frames[row]))

    for games.time in range(frames):
        if games.time in starts:
            row, players = starts[games.time]
            slot = slots[row] = StockSlot(builder, players, seed * 1000 + games.time)
            first_seed, games.frames[row] = puppeteers.frame_seed(slot.slot_seed, -1), 0
            assert ours.start(row, players, first_seed) == slot.network_seeds
        if games.time == frames // 2:  # Another batch takes over.
            saved, ours = {row: ours.save(row) for row in slots}, puppeteers.join(bot, games)
            for row, memory in saved.items():
                assert all(value.dtype.kind in "bif" for value in memory.values())
                ours.load(row, memory)
        rows, players = np.array([(r, p) for r, slot in slots.items() for p in slot.players]).T
        goals, failures = ours.step(rows, players, seed_of)
        expected = [
            goal.tolist()
            for row, slot in slots.items()
            for goal in slot.goals([games.timestep(row, player) for player in slot.players])
        ]
        assert (goals.tolist(), goals.dtype, failures) == (expected, np.int32, {}), games.time
        given.update(map(tuple, expected))
        games.frames += 1
    assert len(set(asked)) == len(asked)
    return given, len(asked)


def test_every_stock_puppet_is_batched():
    assert {name.split(".")[1] for name in recognition.RULES} == set(PUPPETS)
    assert (len(PUPPETS), sum(map(len, PUPPETS.values()))) == (17, 213)
    ways = collections.Counter(map(puppeteers.way_of, bot_configs()))
    assert ways == {"batched": 213, None: len(bot_configs()) - 213}


def frames_for(bot):
    if "matrix" in bot or "gift" in bot:
        return 24
    return {"Alternator": 820, "FixedGoal": 8}.get(
        bot_configs()[bot].puppeteer_builder.func.__name__, 420
    )


@pytest.mark.parametrize("repeats", [1, pytest.param(25, marks=pytest.mark.sweep)])
@pytest.mark.parametrize("kind", PUPPETS)
def test_every_bot_gets_stocks_goals(kind, repeats):
    reached = []
    for index, bot in enumerate(PUPPETS[kind] * repeats):
        given, asked = compare(bot, index, frames_for(bot))
        builder = bot_configs()[bot].puppeteer_builder
        reached.append(given == set(map(tuple, recognition.rule_of(builder).goals)))
        if kind.endswith("Previous"):
            assert asked == 3  # Once in each episode.
        elif not builder.keywords.get("tremble_probability"):
            assert asked == 0
    assert any(reached)


def test_a_trembling_hand_draws_only_when_it_decides():
    games = MadeUpGames(0, 2, 2)
    games.streams["INTERACTION_INVENTORIES"][:] = -1
    games.streams["INTERACTION_INVENTORIES"][0, 1, 0] = [[1, 1], [1, 5]]
    games.frames[:], asked = 7, []
    ours, rows = puppeteers.join(TREMBLES, games), np.arange(3)
    for games.time in range(2):
        ours.step(rows, rows * 0, lambda row: asked.append((games.time, row)) or 0)
    assert asked == [(0, 1)]


def test_refuses_another_games_observations_and_another_bots_memory():
    games = MadeUpGames(0, 2, 2)
    other = puppeteers.join(PUPPETS["Reciprocator"][0], games)
    with pytest.raises(ValueError, match=f"does not fit the puppeteer of the bot {TREMBLES}"):
        puppeteers.join(TREMBLES, games).load(0, other.save(0))
    games.names.remove("INVENTORY")
    with pytest.raises(ValueError, match="reads the observation 'INVENTORY', which this substrate"):
        puppeteers.join(TREMBLES, games).start(0, (0,), 0)


class Checker(Bot):
    """Plays at random, and compares the two puppeteers on what it sees."""

    identity = "checker"
    given = set()

    def __init__(self, bot, zap=None):
        self.bot, self.zap = bot, zap

    def join(self, observations):
        Checker.given = set()
        return CheckingRunner(observations, self.bot, self.zap)


class CheckingRunner(BotRunner):
    def __init__(self, observations, bot, zap):
        super().__init__(observations)
        self.bot, self.zap, self.ours = bot, zap, puppeteers.join(bot, observations)

    def start(self, slot):
        builder = bot_configs()[self.bot].puppeteer_builder
        slot.state = StockSlot(builder, slot.players, slot.draws.getrandbits(64))
        seed = puppeteers.frame_seed(slot.state.slot_seed, -1)
        assert self.ours.start(slot.row, slot.players, seed) == slot.state.network_seeds

    def choose(self, slot):
        frame, players = int(self.observations.frames[slot.row]), np.array(slot.players)
        seed = puppeteers.frame_seed(slot.state.slot_seed, frame)
        goals, failures = self.ours.step(np.full_like(players, slot.row), players, lambda _: seed)
        for error in failures.values():
            raise error
        expected = list(slot.state.goals(stock_timesteps(self.observations, slot)))
        np.testing.assert_array_equal(goals, expected)
        Checker.given.update(map(tuple, goals.tolist()))
        actions = [*range(self.observations.actions), *[self.zap] * 4 * bool(self.zap)]
        return slot.draws.choices(actions, k=len(players))


def play(closing, bot, steps, engine="native", zap=None):
    """Returns the goals that the bot was given, in all the places of its game but one."""
    substrate = bot_configs()[bot].substrate
    players = len(stock().load("configs.substrates").get_config(substrate).default_player_roles)
    is_focal, checker = [True] + [False] * (players - 1), Checker(bot, zap)
    env = MeltingpotScenarioEnv(
        substrate, is_focal=is_focal, background=checker, engine=engine, seed=0, frame_skip=steps
    )
    closing(env).rollout(1)
    return Checker.given


@pytest.mark.parametrize("engine", ["native", pytest.param("lua", marks=pytest.mark.sweep)])
@pytest.mark.parametrize(
    ("bot", "steps", "zap"),
    [
        ("clean_up__puppet_easily_corrigible_reciprocator_0", 90, 7),
        ("allelopathic_harvest__open__puppet_convention_follower_0", 12, None),
    ],
)
def test_those_that_read_the_picture_in_real_games(closing, bot, steps, zap, engine):
    assert len(play(closing, bot, steps, engine, zap)) > 1


@pytest.mark.sweep
@pytest.mark.parametrize("kind", PUPPETS)
def test_every_class_in_a_real_game(closing, kind):
    bot = max(PUPPETS[kind], key=lambda name: ("tremble" in name, "arena" in name))
    assert play(closing, bot, 600)


@pytest.fixture
def with_builder(monkeypatch):
    def replace(builder):
        changed = dataclasses.replace(bot_configs()[TREMBLES], puppeteer_builder=builder)
        monkeypatch.setattr(stock().load("configs.bots"), "BOT_CONFIGS", {TREMBLES: changed})

    return replace


def forked(step):
    """Returns a builder of tit for tat with another `step`, under stock's own class name."""
    builder = bot_configs()[TREMBLES].puppeteer_builder
    kind = type("TitForTat", (builder.func,), {"step": step})
    return functools.partial(kind, **builder.keywords)


def test_a_forks_puppeteer_runs_its_own_class(closing, with_builder):
    def step(self, timestep, state):
        goal = np.eye(4, dtype=np.int32)[random.randrange(4)]
        return timestep._replace(observation={**timestep.observation, "GOAL": goal}), state

    with_builder(forked(step))
    assert not puppeteers.is_batched(TREMBLES)
    assert "one player at a time: TitForTat is not one of" in puppeteers.way_of(TREMBLES)
    assert len(play(closing, TREMBLES, 30)) == 4
    assert puppeteers.join(TREMBLES, MadeUpGames(0, 1, 2)).save(0) is None


def test_a_puppeteer_that_edits_what_the_network_sees_is_refused(closing, with_builder):
    def step(self, timestep, state):
        timestep.observation["RGB"][:] = 0
        return timestep._replace(observation={**timestep.observation, "GOAL": np.ones(4)}), state

    with_builder(forked(step))
    with pytest.raises(Exception, match=f"The puppeteer of the bot {TREMBLES} changed RGB"):
        play(closing, TREMBLES, 1)


def test_a_builder_that_may_vary_is_not_batched(with_builder):
    builder = bot_configs()[TREMBLES].puppeteer_builder
    with_builder(lambda: builder(margin=random.randint(1, 9)))
    assert "its builder is not a class" in puppeteers.way_of(TREMBLES)


@pytest.mark.parametrize(
    ("module", "batched"),
    [("in_the_matrix", False), ("puppeteer", False), ("coins", True)],
)
def test_an_edit_to_a_class_or_its_ancestors_is_noticed(monkeypatch, tmp_path, module, batched):
    loaded = stock().load(f"utils.puppeteers.{module}")
    edited = shutil.copy(loaded.__file__, tmp_path)
    with open(edited, "a") as file:
        file.write("EDITED = True\n")
    monkeypatch.setattr(loaded, "__file__", edited)
    (bot,) = PUPPETS["CounterPrevious"]
    assert puppeteers.is_batched(bot) is batched
    assert batched or f"{edited} is not Melting Pot" in puppeteers.way_of(bot)
