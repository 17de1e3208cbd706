"""Writes a benchmark's results as a page, with its tables as CSV files too."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from torchrl_envs_ext._files import write_whole
from torchrl_envs_ext._tables import frame_as_markdown, markdown, write_csv
from torchrl_envs_ext.benchmarking.results import BenchmarkResults

REPORT, _PLOT = "report.md", "substrates.png"


def write_report(results: BenchmarkResults, folder: Path) -> None:
    write_csv(results.substrates().reset_index(), folder / "substrates.csv")
    write_csv(results.scenarios().reset_index(), folder / "scenarios.csv")
    write_csv(results.runs, folder / "runs.csv")
    results.plot(folder / _PLOT)
    write_whole(folder / REPORT, ("\n\n".join(_paragraphs(results)) + "\n").encode())


def as_markdown(table: Any) -> str:
    return frame_as_markdown(table, 2)


def _paragraphs(results: BenchmarkResults) -> Iterator[str]:
    seeds = results.runs["seed"].unique()
    over = f"the {len(seeds)} training seeds"
    if len(seeds) == 1:
        over = "the episodes of one training seed, so they leave out how much training varies"
    yield "# Melting Pot benchmark"
    yield (
        f"{results.episodes['scenario'].nunique()} scenarios on "
        f"{results.episodes['substrate'].nunique()} substrates were played, each for "
        f"{results.settings['episodes']} episodes a seed. Intervals are 95%, over {over}."
    )
    if results.has_scores:
        yield "## Summary"
        yield (
            "A score is 0 for the worst published run on a scenario, and 1 for the best. These are "
            'means by substrate first, with each substrate capped at 1. "Tuned on" are the '
            "substrates on which the default recipe was chosen."
        )
        yield as_markdown(results.summary())
    yield "## Substrates"
    if not results.has_scores:
        yield "These are mean returns. Normalised scores need DeepMind's results as `baselines`."
    yield f"![The table below]({_PLOT})"
    yield as_markdown(results.substrates())
    yield "## Scenarios"
    yield as_markdown(results.scenarios())
    if results.left_out or results.unscored:
        yield "## Left out"
    if results.left_out:
        yield f"Not played, for want of their bots: {_listed(results.left_out)}."
        yield results.why_left_out
    if results.unscored:
        yield f"Played, but not scored, for want of a published range: {_listed(results.unscored)}."
    yield "## Training"
    yield as_markdown(results.runs.set_index("substrate").round().astype(int))
    settings = (
        (k, v if isinstance(v, str) else json.dumps(v)) for k, v in results.settings.items()
    )
    yield markdown(["setting", "value"], settings)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
