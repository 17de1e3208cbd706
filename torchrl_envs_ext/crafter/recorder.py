"""Says what to record, and reads the records back."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from torchrl_envs_ext import _checks
from torchrl_envs_ext.crafter import settings
from torchrl_envs_ext.video import check_video_path

__all__ = ["CrafterRecorder", "crafter_score"]

VERSION = 1
STATS = "stats.jsonl"
ACHIEVEMENT = "achievement_"


def crafter_score(success_rates: Mapping[str, float] | Iterable[float]) -> float:
    """Returns the Crafter score, in percent, of success rates in percent.

    It is the geometric mean of 1 + rate over the achievements, minus 1.
    """
    given = success_rates.values() if isinstance(success_rates, Mapping) else success_rates
    rates = [float(rate) for rate in given]
    if not rates or not all(0 <= rate <= 100 for rate in rates):
        raise ValueError(f"Expected one rate from 0 to 100 for each achievement, got {rates}.")
    return math.expm1(math.fsum(map(math.log1p, rates)) / len(rates))


def _check_version(version: object, where: object) -> None:
    if version != VERSION:
        raise ValueError(
            f"{where} has format version {version!r}, but this release reads version {VERSION}. "
            "Read it with the release of torchrl_envs_ext that wrote it."
        )


class CrafterRecorder:
    """Records every episode that ends, when passed as an env's `recorder`.

    Any number of envs may share a directory, and a later run adds to it.

    Args:
        directory: Receives stats.jsonl, and each episode's files.
        video: "mp4" (or True; needs the `video` extra) or "gif", for a video an episode.
        episodes: Whether to save each episode's pictures and actions as an .npz file.
        video_size: The side, or the (height, width), of the video.
    """

    def __init__(
        self,
        directory: str | os.PathLike[str],
        *,
        video: bool | str = False,
        episodes: bool = False,
        video_size: settings.Size = 288,
    ) -> None:
        self.directory = Path(directory).expanduser().resolve()
        if video is True:
            video = "mp4"
        self.video = _checks.one_of("video format", video, ("gif", "mp4")) if video else None
        self.episodes = episodes
        self.video_size = settings.pair("video_size", video_size)

    def _prepare(self, view: tuple[int, int]) -> None:
        """Fails now, and not at the end of the first episode."""
        if self.video:
            settings.picture_size("video_size", self.video_size, view)
            check_video_path(self.directory / f"episode.{self.video}")
        self.directory.mkdir(parents=True, exist_ok=True)
        (self.directory / STATS).open("ab").close()

    def stats(self, budget: int | None = None) -> list[dict[str, Any]]:
        """Returns the episodes' statistics, in the order in which they ended.

        Args:
            budget: Keeps the first episodes whose lengths sum to at most this.
        """
        if budget is not None:
            budget = _checks.integer("budget", budget, minimum=1)
        path, episodes, frames = self.directory / STATS, [], 0
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if line.strip():
                    episode = _parse(line, f"{path}, line {number},")
                    frames += episode["length"]
                    if budget is not None and frames > budget:
                        break
                    episodes.append(episode)
        return episodes

    def success_rates(self, budget: int | None = None) -> dict[str, float]:
        """Returns, for each achievement, the percentage of episodes that unlocked it."""
        episodes = self.stats(budget)
        if not episodes:
            within = "" if budget is None else f" within {budget} frames"
            raise ValueError(f"No episode has ended{within} in {self.directory / STATS}.")
        keys = sorted({k for episode in episodes for k in episode if k.startswith(ACHIEVEMENT)})
        counts = {key: sum(episode.get(key, 0) > 0 for episode in episodes) for key in keys}
        return {k.removeprefix(ACHIEVEMENT): 100 * n / len(episodes) for k, n in counts.items()}

    def score(self, budget: int | None = None) -> float:
        """Returns the Crafter score in percent. The benchmark's budget is 1_000_000."""
        return crafter_score(self.success_rates(budget))

    def load_episode(self, name: str) -> dict[str, np.ndarray]:
        """Returns the arrays of the episode that has this "name" in `stats()`."""
        path = self.directory / f"{name.removesuffix('.npz')}.npz"
        with np.load(path) as file:
            arrays = dict(file)
        _check_version(np.asarray(arrays.pop("version", None)).tolist(), path)
        return arrays


def _parse(line: str, where: str) -> dict[str, Any]:
    try:
        episode = json.loads(line)
    except ValueError:
        episode = None
    if isinstance(episode, dict):
        # Crafter's own recorder writes the same keys, and no version.
        _check_version(episode.get("version", VERSION), where)
        counts = [value for key, value in episode.items() if key.startswith(ACHIEVEMENT)]
        if counts and all(isinstance(n, int) for n in (episode.get("length"), *counts)):
            return episode
    raise ValueError(f"{where} does not hold an episode's statistics. Mend or delete the line.")
