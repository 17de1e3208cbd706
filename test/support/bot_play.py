"""Games in which DeepMind's bots filled every place, as their actions and the rewards.

`python bot_play.py` records them anew, and needs the fetched bots. Playing them back needs none.
"""

import collections
import functools

import numpy as np
from paths import FIXTURES

from torchrl_envs_ext.meltingpot.bots import models
from torchrl_envs_ext.meltingpot.bots.base import RandomBot
from torchrl_envs_ext.meltingpot.bots.catalogue import NOOP_BOT
from torchrl_envs_ext.meltingpot.keys import ACTION, REWARD, ObservationOptions
from torchrl_envs_ext.meltingpot.scenarios import catalogue
from torchrl_envs_ext.meltingpot.scenarios.population import Population, named_bot
from torchrl_envs_ext.meltingpot.scenarios.simulator import ScenarioSimulator
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.protocol import Episode, Episodes, RowConfig, StepArrays

FILE = FIXTURES / "bot_play.npz"
SEED, FRAMES = 0, 1000


@functools.cache
def recorded():
    """Returns each substrate's actions and rewards, by frame and player, across resets."""
    with np.load(FILE) as file:
        names = sorted({key.split("/")[0] for key in file})
        return {name: (file[f"{name}/actions"], file[f"{name}/rewards"]) for name in names}


def _bots_at_hand():
    """Returns the bots of all of a substrate's scenarios, by substrate and role."""
    found = collections.defaultdict(lambda: collections.defaultdict(set))
    for config in map(catalogue.get_config, catalogue.scenarios()):
        for role, names in config.bots_by_role.items():
            if real := {name for name in names if name != NOOP_BOT and models.locate(name)}:
                found[config.substrate][role] |= real
    return found


def _play(substrate, bots_by_role):
    game = Blueprint(substrate, None)
    names = {role: bots_by_role.get(role, [RandomBot.identity]) for role in game.roles}
    bots = {name: named_bot(name) for each in names.values() for name in each}
    everyone = Population("background", dict(enumerate(game.roles)), bots, names)
    games = ScenarioSimulator("native", game, ObservationOptions(only=(), players=()), [everyone])
    games.start(Episodes.of([Episode(SEED, 0)]), RowConfig())
    nobody, row = np.zeros((1, 0)), np.ones(1, bool)
    arrays = StepArrays({ACTION: nobody}, {REWARD: nobody}, np.zeros(1, int), np.ones(1, "u1"))
    episodes = (Episodes.of([Episode(SEED, index)]) for index in range(FRAMES))
    for _ in range(FRAMES):
        if arrays.endings[0]:
            assert not games.reset(row, next(episodes))
        assert not games.step(row, arrays)
        yield games._actions[0].astype(np.uint8), games.frame_rewards[0].copy()


if __name__ == "__main__":
    arrays = {}
    for substrate, bots_by_role in sorted(_bots_at_hand().items()):
        actions, rewards = zip(*_play(substrate, bots_by_role), strict=True)
        arrays |= {f"{substrate}/actions": actions, f"{substrate}/rewards": rewards}
        print(substrate, np.sum(rewards), flush=True)
    np.savez_compressed(FILE, **arrays)
