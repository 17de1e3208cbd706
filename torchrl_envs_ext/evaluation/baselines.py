"""DeepMind's results file: the returns that normalise scores, and those of its agents."""

from __future__ import annotations

import csv
import math
import os
import re
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

from torchrl_envs_ext import _checks
from torchrl_envs_ext.evaluation.stored import RETURN
from torchrl_envs_ext.meltingpot.scenarios import catalogue

_COLUMNS = ["scenario", "mapla", RETURN]
_TEXT_ENDINGS = (".csv", ".tsv", ".txt")
# Of all scenarios in DeepMind's tables, only this one has had other bots since.
_CHANGED, _CHANGED_IN = "clean_up_20", (2, 4)
_EARLIER_BOT = "clean_up__puppet_sanctioning_alternator_nice_0"


def read_ranges(path: str | os.PathLike[str], names: Collection[str]) -> dict[str, list[float]]:
    """Returns the worst and the best training run's return, for the scenarios that have both."""
    runs = _read_runs(Path(path), names)
    if lacking := sorted(set(runs["scenario"][runs[RETURN].isna()])):
        warnings.warn(
            f"{path} has runs of {', '.join(lacking)} with no return. They are left out.",
            stacklevel=3,
        )
    spans = runs.groupby("scenario")[RETURN].agg(["min", "max"]).query("min < max")
    ranges = {name: spans.loc[name].tolist() for name in names if name in spans.index}
    if missing := [name for name in names if name not in ranges]:
        warnings.warn(
            f"{path} gives no range of returns for {', '.join(missing)}: they get no score.",
            stacklevel=3,
        )
    if _CHANGED in ranges and _is_of_another_bot(Path(path)):
        del ranges[_CHANGED]
        warnings.warn(
            f"{_CHANGED} gets no score: Melting Pot 2.4.0 changed its bot, and {path} is taken to "
            "be of the other one. A table counts as one of 2.3.0, unless its name holds a later "
            "version, as in results-2.4.0.csv.",
            stacklevel=3,
        )
    return ranges


def read_agents(
    path: str | os.PathLike[str], names: Collection[str]
) -> dict[str, dict[str, float]]:
    """Returns each published agent's mean return over its training runs, by scenario."""
    means = _read_runs(Path(path), names).dropna().groupby(["scenario", "mapla"])[RETURN].mean()
    return {name: means[name].to_dict() for name in names}


def _is_of_another_bot(path: Path) -> bool:
    version = re.search(r"(?<![\d.])(2)\.(\d+)\.\d", path.name)
    table_is_earlier = not version or tuple(map(int, version.groups())) < _CHANGED_IN
    return table_is_earlier != (_EARLIER_BOT in catalogue.describe(_CHANGED)["bots"])


def _read_runs(path: Path, names: Collection[str]) -> Any:
    """As in DeepMind's notebook, of the exploiters only the kind with the best run counts."""
    table = _read_table(path).dropna(how="all")
    table = table.assign(**{name: table[name].str.lower() for name in _COLUMNS[:2]})
    written = table[RETURN].dropna()
    # Without any point, commas that cannot all be between thousands are decimal ones.
    thousands = written[written.str.contains(",")].str.fullmatch(r"[+-]?[1-9]\d{0,2}(,\d{3})+")
    if not (thousands.all() or written.str.contains(".", regex=False).any()):
        written = written.str.replace(",", ".")
    runs = table.assign(**{RETURN: written.map(_number).astype(float)})
    wanted = runs["scenario"].isin(list(names)) | runs["scenario"].isna()
    for row in runs.index[wanted & table[RETURN].notna() & runs.isna().any(axis=1)]:
        scenario, agent, value = table.loc[row].fillna("")
        raise ValueError(
            f"{path} has a run with the scenario {scenario!r}, the mapla {agent!r} and the return "
            f"{value!r}. Each needs both names and a finite number, written as 1234.5. Mend that "
            "row, or delete it."
        )
    runs = runs[wanted].dropna(subset="scenario")
    exploits = runs["mapla"].str.startswith("exploiter_", na=False).astype(bool)
    best = runs.loc[runs[exploits].dropna().groupby("scenario")[RETURN].idxmax()].set_index(
        "scenario"
    )
    counts = ~exploits | (runs["mapla"] == runs["scenario"].map(best["mapla"].to_dict()))
    return runs.assign(mapla=runs["mapla"].mask(exploits, "exploiter"))[counts]


def _number(text: str) -> float:
    """Returns NaN for all but a finite number, of a size whose differences are finite too."""
    try:
        return value if abs(value := float(text)) < 1e300 else math.nan
    except ValueError:
        return math.nan


def _read_table(path: Path) -> Any:
    """Returns the three columns as text."""
    pandas, is_text = _checks.require("pandas", "evaluate"), path.suffix.lower() in _TEXT_ENDINGS
    if not is_text:
        _checks.require("pyarrow", "evaluate")
    with path.open("rb") as file:
        try:
            if is_text:
                table = pandas.read_csv(
                    file,
                    sep=None,
                    engine="python",
                    dtype=str,
                    index_col=False,
                    skipinitialspace=True,
                    encoding="utf-8-sig",
                    encoding_errors="replace",
                )
            else:
                table = pandas.read_feather(file)
                only_in_index = [name for name in table.index.names if name and name not in table]
                table = table.reset_index(only_in_index).reset_index(drop=True)
            table = table.rename(columns=lambda name: "_".join(str(name).lower().split()))
            if any(list(table).count(name) != 1 for name in _COLUMNS):
                raise ValueError(f"its first row has {list(table)!r:.200}")
        except (ValueError, OSError, csv.Error) as error:
            raise ValueError(
                f"{path} is not a table with the columns {', '.join(_COLUMNS)} ({error}). Expected "
                "DeepMind's meltingpot-results-2.3.0.feather, or its table as a .csv file in UTF-8."
            ) from error
    texts = table[_COLUMNS].astype("string").apply(lambda column: column.str.strip())
    return texts.replace("", None)
