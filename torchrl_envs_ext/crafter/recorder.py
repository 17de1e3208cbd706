"""Says what to record, and reads the records back."""

from __future__ import annotations

import copy
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from torchrl_envs_ext import _checks
from torchrl_envs_ext.crafter import settings
from torchrl_envs_ext.crafter.scoreboard import Scoreboard
from torchrl_envs_ext.crafter.stats import STATS, VERSION, counts, crafter_score, parse
from torchrl_envs_ext.saving.versions import check_version
from torchrl_envs_ext.video import check_video_path

__all__ = ["CrafterRecorder", "crafter_score"]

_VIDEO_SIZE = 288


class CrafterRecorder:
    """Records every episode that ends, when passed as an env's `recorder`.

    Any number of envs may share a directory, and a later run adds to it.

    Args:
        directory: Receives stats.jsonl, and each episode's files.
        video: "mp4" (or True; needs the `video` extra) or "gif", for a video an episode.
        episodes: Whether to save each episode's pictures and actions as an .npz file.
        video_size: The side, or the (height, width), of the video.
        logger: A TorchRL logger, which gets each episode's statistics and the score so far.
        log_videos: Whether the logger gets a video of each episode too.
    """

    def __init__(
        self,
        directory: str | os.PathLike[str],
        *,
        video: bool | str = False,
        episodes: bool = False,
        video_size: settings.Size = _VIDEO_SIZE,
        logger: Any = None,
        log_videos: bool = False,
    ) -> None:
        self.directory = Path(directory).expanduser().resolve()
        self.video: str | None = None
        if isinstance(video, str):
            self.video = _checks.one_of("video format", video, ("gif", "mp4"))
        elif _checks.flag("video", video):
            self.video = "mp4"
        self.episodes = _checks.flag("episodes", episodes)
        self.video_size = settings.pair("video_size", video_size, maximum=settings.MOST_PIXELS)
        self.log_videos = _checks.flag("log_videos", log_videos)
        if logger is not None and not callable(getattr(logger, "log_scalar", None)):
            raise TypeError(f"logger must be a TorchRL logger, such as CSVLogger, got {logger!r}.")
        if self.log_videos and logger is None:
            raise ValueError("log_videos needs a logger. For files, pass video='gif' or 'mp4'.")
        if self.video_size != (_VIDEO_SIZE, _VIDEO_SIZE) and not (self.video or self.log_videos):
            warnings.warn("video_size has no effect without video or log_videos.", stacklevel=2)
        self.logger = logger
        self._scoreboard: Scoreboard | None = None

    def _prepare(self, view: tuple[int, int]) -> CrafterRecorder:
        """Fails now, not at the first episode's end. Returns a copy that workers can be sent."""
        if self.video or self.log_videos:
            settings.picture_size("video_size", self.video_size, view)
        if self.video:
            check_video_path(self.directory / f"episode.{self.video}")
        self.directory.mkdir(parents=True, exist_ok=True)
        (self.directory / STATS).open("ab").close()
        if self.logger is not None and self._scoreboard is None:
            self._scoreboard = Scoreboard(self.logger, self.stats())
        writer = copy.copy(self)
        writer.logger = writer._scoreboard = None
        return writer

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
                    episode = parse(line, f"{path}, line {number},")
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
        done = [counts(episode) for episode in episodes]
        names = sorted({name for each in done for name in each})
        return {k: 100 * sum(each.get(k, 0) > 0 for each in done) / len(done) for k in names}

    def score(self, budget: int | None = None) -> float:
        """Returns the Crafter score in percent. The benchmark's budget is 1_000_000."""
        return crafter_score(self.success_rates(budget))

    def load_episode(self, name: str) -> dict[str, np.ndarray]:
        """Returns the arrays of the episode that has this "name" in `stats()`."""
        path = self.directory / f"{name.removesuffix('.npz')}.npz"
        with np.load(path) as file:
            arrays = dict(file)
        check_version(path, np.asarray(arrays.pop("version", None)).tolist(), VERSION)
        return arrays
