"""How a suite's episodes ended."""

from __future__ import annotations

import dataclasses
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from torchrl_envs_ext._tables import markdown
from torchrl_envs_ext.driving.outcomes import DRIVING_OUTCOMES

__all__ = ["BenchmarkReport"]

_SHOWN_ONLY_IF_SEEN = ("ran_light", "other")


@dataclasses.dataclass(frozen=True)
class EpisodeResult:
    suite: str
    params: Mapping[str, Any]
    outcome: str
    episode_return: float
    steps: int


def _rates(results: Sequence[EpisodeResult]) -> dict[str, float]:
    return {
        name: sum(r.outcome == name for r in results) / len(results) for name in DRIVING_OUTCOMES
    }


@dataclasses.dataclass(frozen=True)
class BenchmarkReport:
    """Finished episodes. Printed, it is a Markdown table of their rates."""

    episodes: tuple[EpisodeResult, ...]
    """Each has its `suite`, `params`, `outcome`, `episode_return` and `steps`."""

    def _by_suite(self) -> dict[str, list[EpisodeResult]]:
        suites: dict[str, list[EpisodeResult]] = {}
        for result in self.episodes:
            suites.setdefault(result.suite, []).append(result)
        return suites

    @property
    def rates(self) -> dict[str, dict[str, float]]:
        """For each suite, the share of its episodes with each outcome."""
        return {suite: _rates(results) for suite, results in self._by_suite().items()}

    def __str__(self) -> str:
        groups: list[tuple[str, Sequence[EpisodeResult]]] = list(self._by_suite().items())
        if not groups:
            return "No episode has finished."
        if len(groups) > 1:
            groups.append(("all", self.episodes))
        hidden = set(_SHOWN_ONLY_IF_SEEN) - {result.outcome for result in self.episodes}
        shown = [name for name in DRIVING_OUTCOMES if name not in hidden]
        rows = []
        for suite, results in groups:
            rates = _rates(results)
            shares = (f"{rates[name]:.1%}" for name in shown)
            mean = statistics.fmean(result.episode_return for result in results)
            rows.append([suite, str(len(results)), *shares, f"{mean:.1f}"])
        header = ["suite", "episodes", *(name.replace("_", " ") for name in shown), "return"]
        sides = ["left", *["right"] * len(header[1:])]
        return markdown(header, rows, tablefmt="pipe", colalign=sides)
