"""`benchmark`: trains on each substrate, and scores on its scenarios."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch.distributed

from torchrl_envs_ext import _checks
from torchrl_envs_ext.benchmarking.folder import BenchmarkFolder, Entry
from torchrl_envs_ext.benchmarking.progress import Progress
from torchrl_envs_ext.benchmarking.recipe import MINUTES, Recipe
from torchrl_envs_ext.benchmarking.report import write_report
from torchrl_envs_ext.benchmarking.results import BenchmarkResults
from torchrl_envs_ext.evaluation.baselines import read_agents, read_ranges
from torchrl_envs_ext.evaluation.playing import PlayOptions
from torchrl_envs_ext.evaluation.results import Evaluation
from torchrl_envs_ext.evaluation.run import evaluate
from torchrl_envs_ext.evaluation.selection import without_bots
from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.env import MeltingpotEnv
from torchrl_envs_ext.meltingpot.keys import EVENTS
from torchrl_envs_ext.meltingpot.scenarios import catalogue as scenario_catalogue
from torchrl_envs_ext.meltingpot.user_transform import GROUP
from torchrl_envs_ext.policies.checkpoint import load_policy
from torchrl_envs_ext.policies.game import GAME_ARGUMENTS
from torchrl_envs_ext.training.arguments import MACHINE, RunArguments
from torchrl_envs_ext.training.run import checked_goal, train

__all__ = ["benchmark"]

EVALUATION_SEED = 1000
_OF_THE_MACHINE = ("device", "threads", "compile", "save_every", "video_steps", *MACHINE)
_REFUSED = {
    **dict.fromkeys((*GAME_ARGUMENTS, "rules", "max_steps"), "the scenarios play the stock games"),
    "seed": "pass `seeds`, a list",
    "resume": "the same call goes on by itself",
    "logger": "each run has its own curve.csv",
}


def benchmark(
    out: str | os.PathLike[str],
    substrates: str | Iterable[str] | None = None,
    *,
    minutes: float | None = None,
    frames: int | None = None,
    seeds: Iterable[int] = (0,),
    episodes: int = 100,
    baselines: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **options: Any,
) -> BenchmarkResults:
    """Trains on each substrate, scores on every scenario whose bots are present, and reports.

    The same call goes on after a stop, and does only what the folder lacks.

    Args:
        out: The folder, for the runs and `report.md`.
        substrates: Names; by default all 49.
        minutes: Of training for each substrate and seed. The default is 5.
        frames: In place of `minutes`, for results that repeat.
        seeds: Each trains a population of its own on each substrate.
        episodes: For each scenario and seed.
        baselines: DeepMind's results file, to add normalised scores and its agents' own.
        progress: Whether to print what is being done, and the time left.
        **options: Arguments of `train`, in place of the recipe's: its settings, and your own
            `transform`, `network` and `algorithm`. They cannot change the games.
    """
    if torch.distributed.is_available() and torch.distributed.is_torchelastic_launched():
        raise ValueError("benchmark starts its own processes. Pass `processes`, without torchrun.")
    names, seeds = _checked_substrates(substrates), _checked_seeds(seeds)
    budget, folder = checked_goal(minutes, frames), BenchmarkFolder(out)
    work = _Work(folder.recipe(), budget, episodes, _checks.flag("progress", progress), options)
    settings = work.settings(names[0])
    scenarios = {name: scenario_catalogue.scenarios(name) for name in names}
    absent = without_bots([each for own in scenarios.values() for each in own])
    playable = {name: [s for s in own if s not in absent] for name, own in scenarios.items()}
    ranges = published = None
    if baselines is not None:
        ranges = read_ranges(baselines, [each for own in playable.values() for each in own])
        published = read_agents(baselines, ranges)

    with contextlib.closing(folder):
        folder.open(work.recipe, settings)
        entries = [Entry(folder.path, name, seed) for seed in seeds for name in names]
        work.finish(entries, playable)
        returns = {
            (entry.seed, entry.substrate, scenario): entry.returns(scenario)
            for entry in entries
            for scenario in playable[entry.substrate]
        }
        efforts = [{"substrate": e.substrate, "seed": e.seed, **e.effort()} for e in entries]
        results = BenchmarkResults(settings, efforts, returns, absent, ranges, published)
        write_report(results, folder.path)
    return results


@dataclasses.dataclass
class _Work:
    recipe: Recipe
    budget: Mapping[str, float]
    episodes: int
    progress: bool
    options: Mapping[str, Any]

    def __post_init__(self) -> None:
        self.budget = self.budget or {"minutes": MINUTES}
        self.episodes = PlayOptions(self.episodes).episodes
        self.options = {name: value for name, value in self.options.items() if value is not None}
        for name in self.options.keys() & _REFUSED.keys():
            raise ValueError(f"benchmark takes no {name}: {_REFUSED[name]}.")

    def settings(self, substrate: str) -> dict[str, Any]:
        """Checks the options, and returns all that the results depend on as plain values."""
        kept = {name: value for name, value in self.options.items() if name not in _OF_THE_MACHINE}
        stored = RunArguments(substrate, self.recipe.changed(kept)).stored
        for name in {"substrate", "seed", *self.recipe.by_game} - kept.keys():
            del stored[name]
        return {**self.budget, "episodes": self.episodes, **stored}

    def finish(self, entries: Sequence[Entry], playable: Mapping[str, Sequence[str]]) -> None:
        unscored = [
            [name for name in playable[entry.substrate] if not entry.scores_file(name).exists()]
            for entry in entries
        ]
        progress = Progress(
            {"train": sum(not e.is_trained for e in entries), "score": sum(map(len, unscored))},
            {"train": 60 * self.budget["minutes"]} if "minutes" in self.budget else {},
            self.progress,
        )
        for number, (entry, scenarios) in enumerate(zip(entries, unscored, strict=True), 1):
            place = f"[{number}/{len(entries)}] {entry}:"
            if not entry.is_trained:
                with progress.doing("train", f"{place} training", not entry.checkpoint.exists()):
                    self._train(entry)
            policy = self._trained_policy(entry) if scenarios else None
            for scenario in scenarios:
                with progress.doing("score", f"{place} playing {scenario}"):
                    self._score(policy, scenario).to_json(entry.scores_file(scenario))

    def _train(self, entry: Entry) -> None:
        settings = self.recipe.for_game(*traits(entry.substrate), self.budget, self.options)
        settings |= {"seed": entry.seed, "resume": entry.checkpoint.exists(), **self.budget}
        run = train(entry.substrate, entry.path, progress=self.progress, **settings)
        entry.note_trained(run.curve.iloc[-1])

    def _trained_policy(self, entry: Entry) -> Any:
        policy = load_policy(entry.checkpoint, network=self.options.get("network"))
        if policy.training_state["trainer"]["frames"] != entry.effort()["frames"]:
            raise ValueError(
                f"{entry.checkpoint} was trained beyond the benchmark's budget. Move {entry.path} "
                "elsewhere, and it is trained anew."
            )
        return policy

    def _score(self, policy: Any, scenario: str) -> Evaluation:
        return evaluate(
            policy,
            scenario,
            episodes=self.episodes,
            seed=EVALUATION_SEED,
            # One that only shapes rewards would cost time, and change no score.
            transform=self.options.get("transform") if policy.game.transform else None,
            engine=self.options.get("engine", "auto"),
            progress=False,
        )


@functools.cache
def traits(substrate: str) -> tuple[int, bool]:
    """Returns the number of players, and whether they have events."""
    with MeltingpotEnv(substrate, events=True) as env:
        return env.n_agents, EVENTS in env.observation_spec[GROUP]


def _checked_substrates(given: str | Iterable[str] | None) -> list[str]:
    known = catalogue.substrates()
    names = known if given is None else [given] if isinstance(given, str) else list(given)
    if not names:
        raise ValueError("substrates is empty. Leave it out for all of them.")
    return sorted({str(_checks.one_of("substrate", name, known)) for name in names})


def _checked_seeds(given: Any) -> list[int]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise ValueError(f"seeds must be a list, such as [0, 1, 2]; got {given!r}.")
    seeds = [_checks.integer("Each of seeds", s, minimum=0, maximum=2**63 - 1) for s in given]
    if not seeds or len(set(seeds)) < len(seeds):
        raise ValueError(f"seeds must have one seed or more, and none twice; got {seeds}.")
    return seeds
