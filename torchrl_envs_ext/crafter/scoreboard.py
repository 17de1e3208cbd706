"""Sends each episode's statistics, and the score so far, to a TorchRL logger."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from torchrl_envs_ext.crafter.stats import ACHIEVEMENT, counts, crafter_score


class Scoreboard:
    """Its steps and rates go on from the `earlier` episodes. It stays in the user's process."""

    def __init__(self, logger: Any, earlier: Iterable[Mapping[str, Any]]) -> None:
        self._logger = logger
        self._frames = self._episodes = 0
        self._unlocked: collections.Counter[str] = collections.Counter()
        for episode in earlier:
            self._count(episode)

    def _count(self, episode: Mapping[str, Any]) -> int:
        self._frames += episode["length"]
        self._episodes += 1
        self._unlocked.update({k: int(n > 0) for k, n in counts(episode).items()})
        return self._frames

    def log(self, episodes: Iterable[Mapping[str, Any]]) -> list[int]:
        """Returns each episode's step. If the logger raises, all are still counted."""
        entries = []
        for episode in episodes:
            step = self._count(episode)
            rates = {name: 100 * n / self._episodes for name, n in self._unlocked.items()}
            scalars = {
                **{key: episode[key] for key in ("length", "reward", "terminated")},
                **{ACHIEVEMENT + name: n for name, n in counts(episode).items()},
                **{f"success_rate_{name}": rate for name, rate in rates.items()},
                "score": crafter_score(rates),
            }
            entries.append((step, scalars))
        for step, scalars in entries:
            for name, value in scalars.items():
                self._logger.log_scalar(f"crafter/{name}", float(value), step=step)
        return [step for step, _ in entries]

    def log_video(self, pictures: np.ndarray, step: int) -> None:
        """Takes uint8 (time, height, width, 3)."""
        import torch  # Workers import this module, and no torch.

        video = torch.from_numpy(pictures).permute(0, 3, 1, 2)[None]
        self._logger.log_video("crafter/video", video, step=step)
