"""Checks DeepMind's bots, as they run here, against stock's own classes and published scores.

    check_bots.py stock LOG              every playable scenario, beside stock's policies
    check_bots.py published LOG TABLE    random play's returns, beside DeepMind's results file

Each adds a line to LOG for each scenario, goes on from there if it was stopped, and ends with a
summary. They need the fetched bots, and `stock` needs TensorFlow and dm-meltingpot.
"""

import argparse
import dataclasses
import functools
import json
from pathlib import Path

import numpy as np

from torchrl_envs_ext.meltingpot.bots import models
from torchrl_envs_ext.meltingpot.bots.base import Bot, RandomBot, stock_timesteps
from torchrl_envs_ext.meltingpot.bots.catalogue import NOOP_BOT, bot_configs
from torchrl_envs_ext.meltingpot.bots.saved_models.bot import StockBot, StockRunner
from torchrl_envs_ext.meltingpot.bots.saved_models.on_kernel import KernelPlayers
from torchrl_envs_ext.meltingpot.keys import ACTION, REWARD, ObservationOptions
from torchrl_envs_ext.meltingpot.scenarios import catalogue
from torchrl_envs_ext.meltingpot.scenarios.population import Population, ScenarioSpec, named_bot
from torchrl_envs_ext.meltingpot.scenarios.simulator import ScenarioSimulator
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.meltingpot.stock.seeding import seeded_globals
from torchrl_envs_ext.protocol import Episode, Episodes, RowConfig, StepArrays

LONGEST, SHORTEST = 1000, 150


def real_bots(scenario):
    return [bot for bot in catalogue.describe(scenario)["bots"] if bot != NOOP_BOT]


def playable():
    """Returns the scenarios that need models, and have them all."""
    return [
        s for s in catalogue.scenarios() if real_bots(s) and all(map(models.locate, real_bots(s)))
    ]


@functools.lru_cache(maxsize=16)
def stock_model(folder):
    """Returns stock's policy, and a list that gets the outputs of each of its steps."""
    from meltingpot.utils.policies.saved_model_policy import SavedModelPolicy

    policy, outputs = SavedModelPolicy(str(folder)), []
    step = policy._model.step

    def noting(*args):
        result = step(*args)
        outputs.append(result[1][0][1])
        return result

    policy._model.step = noting
    return policy, outputs


@dataclasses.dataclass
class Tally:
    steps: int = 0
    other_actions: int = 0
    largest_error: float = 0.0


class ShadowedBot(Bot):
    def __init__(self, name, tallies):
        self.identity, self.model = name, StockBot(name).model
        self.tally = tallies.setdefault(str(models.model_of(name)), Tally())

    def join(self, observations):
        return ShadowedRunner(observations, self)


class ShadowedRunner(StockRunner):
    """Plays as ever. Stock's puppeteer and policy follow, each with a memory of its own."""

    def __init__(self, observations, bot):
        self.bot, self.network = bot, KernelPlayers(bot.model, observations)
        super().__init__(observations, bot.identity, self.network)

    def start(self, slot):
        from meltingpot.utils.policies.puppet_policy import PuppetPolicy

        super().start(slot)
        self.policy, self.outputs = stock_model(self.bot.model.folder)
        with seeded_globals(slot.draws.getrandbits(64)):
            if puppeteer := bot_configs()[self.bot.identity].puppeteer_builder:
                self.policy = PuppetPolicy(puppeteer(), self.policy)
            self.states = {player: self.policy.initial_state() for player in slot.players}

    def play(self, rows, actions):
        failures, (slot,), tally = super().play(rows, actions), self.slots.values(), self.bot.tally
        timesteps = stock_timesteps(self.observations, slot)
        with seeded_globals(slot.draws.getrandbits(64)):
            for player, timestep, logits in zip(
                slot.players, timesteps, self.network.logits, strict=True
            ):
                action, self.states[player] = self.policy.step(timestep, self.states[player])
                extras, ours = self.outputs.pop(), logits.astype(float)
                if isinstance(extras, dict):
                    error = np.abs(extras["policy"].numpy() - ours).max()
                else:  # The cooking models give only their action's log-probability.
                    head = extras.heads["policy"]._asdict()
                    theirs = head.get("log_probs", head.get("log_prob")).numpy()
                    error = abs(theirs - (ours[action] - np.logaddexp.reduce(ours)))
                tally.steps += 1
                tally.other_actions += int(action != actions[slot.row, player])
                tally.largest_error = max(tally.largest_error, float(error))
        return failures


def beside_stock(scenario, names, bot_steps, seed):
    """Plays one episode, or its start. `names` replaces the scenario's bots."""
    spec, tallies = ScenarioSpec.of(catalogue.get_config(scenario)), {}
    bots = {
        name: named_bot(name) if name == NOOP_BOT else ShadowedBot(name, tallies)
        for name in names or catalogue.describe(scenario)["bots"]
    }
    sides = [
        Population("focal", spec.side(True), {"random": RandomBot()}),
        spec.background(bots, None if names else spec.bots_by_role),
    ]
    length = int(np.clip(bot_steps // len(sides[1].players), SHORTEST, LONGEST))
    game, unseen = Blueprint(spec.substrate, spec.roles), ObservationOptions(only=(), players=())
    games, episodes = (
        ScenarioSimulator("native", game, unseen, sides),
        Episodes.of([Episode(seed, 0)]),
    )
    games.start(episodes, RowConfig(max_frames=length))
    nobody, row = np.zeros((1, 0)), np.ones(1, bool)
    arrays = StepArrays({ACTION: nobody}, {REWARD: nobody}, np.zeros(1, int), np.zeros(1, "u1"))
    failures = games.reset(row, episodes)
    while not failures and not arrays.endings[0]:
        failures = games.step(row, arrays)
    if failures:
        raise failures[0]
    played = {model: dataclasses.asdict(tally) for model, tally in tallies.items() if tally.steps}
    return {"frames": int(arrays.frames[0]), "models": played}


class Log:
    def __init__(self, path):
        self.path = path
        self.entries = dict(map(json.loads, path.read_text().splitlines())) if path.exists() else {}

    def fill(self, name, measure, *args):
        if name not in self.entries:
            self.entries[name] = measure(*args)
            with self.path.open("a") as file:
                print(json.dumps([name, self.entries[name]]), file=file)
            print(name, flush=True)
        return self.entries[name]


def check_stock(args):
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    log, scenarios = Log(args.log), playable()
    for seed, name in enumerate(scenarios):
        log.fill(name, beside_stock, name, None, args.bot_steps, seed)
    # A model that no episode drew, or whose scenarios lack another, plays all the bots of one.
    for name in catalogue.scenarios():
        for bot in filter(models.locate, real_bots(name)):
            if all(str(models.model_of(bot)) not in run["models"] for run in log.entries.values()):
                log.fill(f"{name} with {bot}", beside_stock, name, [bot], 0, 0)
    runs = [
        (model, tally) for run in log.entries.values() for model, tally in run["models"].items()
    ]
    frames = [log.entries[name]["frames"] for name in scenarios]
    differing = [
        name
        for name, run in log.entries.items()
        if any(t["other_actions"] for t in run["models"].values())
    ]
    print(f"{len(frames)} scenarios, {sum(frames)} frames: {min(frames)} to {max(frames)} each")
    print(f"{len(dict(runs))} models, {sum(tally['steps'] for _, tally in runs)} steps")
    print(f"Largest error: {max((tally['largest_error'], model) for model, tally in runs)}")
    print(f"Other actions: {sum(tally['other_actions'] for _, tally in runs)}, in {differing}")


def random_returns(scenario, episodes, seed):
    from torchrl_envs_ext import evaluate

    results = evaluate(
        "random", scenario, episodes=episodes, seed=seed, num_workers=0, progress=False
    )
    return results.episodes["focal_per_capita_return"].tolist()


def check_published(args):
    import pandas as pd

    log, table, rows = Log(args.log), pd.read_feather(args.table), {}
    for seed, name in enumerate(playable()):
        runs = table[table["scenario"] == name].set_index("mapla")["focal_per_capita_return"]
        if "random" in runs and runs.max() > runs.min():
            ours = pd.Series(log.fill(name, random_returns, name, args.episodes, seed))
            rows[name] = (
                ours.mean(),
                runs[["random"]].mean(),
                ours.sem(),
                runs.min(),
                runs.max() - runs.min(),
            )
    found = pd.DataFrame.from_dict(
        rows, "index", columns=["ours", "theirs", "error", "low", "range"]
    )
    gap = (found.ours - found.theirs).abs()
    scores = found[["ours", "theirs"]].sub(found.low, axis=0).div(found.range, axis=0)
    print(f"{len(found)} scenarios. Mean normalised score:\n{scores.mean().to_string()}")
    print(f"Median gap: {(gap / found.range).median():.2%} of the published range")
    far = (gap > 3 * found.error) & (gap > 0.02 * found.range)
    print(
        f"Beyond both 3 standard errors and 2% of that range: {far.sum()}\n{found[far].to_string()}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    stock, published = commands.add_parser("stock"), commands.add_parser("published")
    for command, check in ((stock, check_stock), (published, check_published)):
        command.add_argument("log", type=Path)
        command.set_defaults(check=check)
    stock.add_argument("--bot-steps", type=int, default=1000, help="for each scenario, about")
    published.add_argument("table", type=Path)
    published.add_argument("--episodes", type=int, default=16)
    args = parser.parse_args()
    args.check(args)


if __name__ == "__main__":
    main()
