"""The file that keeps a run's finished episodes, so that a stopped run goes on from them.

Its first line holds the run's settings, and each later one an episode, as JSON.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from torchrl_envs_ext._files import RunLock, naming, write_whole
from torchrl_envs_ext.evaluation.stored import check_episodes
from torchrl_envs_ext.saving.state_format import plain
from torchrl_envs_ext.saving.versions import check_version

FORMAT = "torchrl_envs_ext.evaluation.progress"
VERSION = 1


class ProgressFile:
    """A `with` block holds the file's lock, and deletes the file if it ends without an error.

    Attributes:
        episodes: How many the file holds.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self.episodes = Path(path), 0
        self._lock = RunLock(self.path, Path(f"{self.path.resolve()}.lock"))

    def __enter__(self) -> Self:
        if self.path.exists() and not self.path.is_file():
            raise ValueError(f"The progress file {self.path} is no ordinary file. Name another.")
        self._lock.acquire()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            if error_type is None and self.episodes:
                self.path.resolve().unlink(missing_ok=True)
        finally:
            self._lock.release()
            with contextlib.suppress(OSError):
                self._lock.file.unlink()

    def resume(self, settings: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Returns the episodes that a run with these settings has left in the file."""
        self._header = {"format": FORMAT, "version": VERSION, "settings": plain(settings)}
        data = self.path.read_bytes() if self.path.exists() else b""
        if not data:
            return []
        whole = data[: data.rfind(b"\n") + 1]  # A kill may have cut the last line short.
        damaged = f"{self.path} is damaged, or is no progress file of evaluate"
        try:
            header, *episodes = map(json.loads, whole.splitlines())
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            saved = dict(header["settings"])
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(f"{damaged} ({error}). Delete it, or name another.") from error
        check_version(self.path, header.get("version"), VERSION)
        if difference := _difference(saved, self._header["settings"]):
            raise ValueError(
                f"{self.path} holds {len(episodes)} episodes of a run with other settings: "
                f"{difference}. Give that run's settings to go on with it, or delete the file."
            )
        try:
            check_episodes(episodes, measured=True)
            if foreign := {episode["scenario"] for episode in episodes} - set(saved["scenarios"]):
                raise ValueError(f"it has episodes of {min(foreign)}")
        except ValueError as error:
            raise ValueError(f"{damaged} ({error}). Delete it, or name another.") from error
        os.truncate(self.path, len(whole))
        self.episodes = len(episodes)
        return episodes

    def add(self, episodes: Sequence[Mapping[str, Any]]) -> None:
        lines = "".join(f"{json.dumps(episode)}\n" for episode in episodes)
        if not self.episodes:
            write_whole(self.path, f"{json.dumps(self._header)}\n{lines}".encode())
        else:
            with naming(self.path), self.path.open("ab") as file:
                file.write(lines.encode())
        self.episodes += len(episodes)


def _difference(saved: Any, now: Any, where: str = "") -> str:
    """Describes the first value that differs; empty if none does."""
    if isinstance(saved, dict) and isinstance(now, dict):
        found = (_difference(saved.get(k), now.get(k), f"{where}/{k}") for k in saved | now)
        return next(filter(None, found), "")
    return "" if saved == now else f"{where[1:]} was {saved!r:.80}, and is now {now!r:.80}"
