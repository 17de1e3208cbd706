"""The lines of stats.jsonl, and the score that they give."""

from __future__ import annotations

import errno
import json
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from torchrl_envs_ext import _files
from torchrl_envs_ext.saving.versions import check_version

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


def counts(episode: Mapping[str, Any]) -> dict[str, int]:
    """Returns how often each achievement was done."""
    return {k.removeprefix(ACHIEVEMENT): n for k, n in episode.items() if k.startswith(ACHIEVEMENT)}


def parse(line: str, where: str) -> dict[str, Any]:
    try:
        episode = json.loads(line)
    except ValueError:
        episode = None
    if isinstance(episode, dict):
        # Crafter's own recorder writes the same keys, and no version.
        check_version(where, episode.get("version", VERSION), VERSION)
        done = counts(episode).values()
        if done and all(isinstance(n, int) for n in (episode.get("length"), *done)):
            return episode
    raise ValueError(f"{where} does not hold an episode's statistics. Mend or delete the line.")


def append(path: Path, episode: Mapping[str, Any]) -> None:
    """Adds a whole line or nothing, in one write, so that several workers' lines never mix."""
    line = f"{json.dumps(episode)}\n".encode()
    with _files.naming(path), path.open("a+b", buffering=0) as file:
        if file.seek(0, os.SEEK_END):
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":
                line = b"\n" + line
        written = file.write(line)
        if written < len(line):
            file.truncate(file.tell() - written)
            raise OSError(errno.ENOSPC, "No room for an episode's statistics", str(path))
