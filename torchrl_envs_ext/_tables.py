"""Intervals, and results as tables and files in which users' names stay text."""

from __future__ import annotations

import math
import numbers
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

from tabulate import tabulate

from torchrl_envs_ext import _checks
from torchrl_envs_ext._files import replacing

# A spreadsheet runs a cell that starts so. With ' among them, taking one ' off undoes the quoting.
_FORMULA = re.compile(r"\s*[=+\-@]|['\t\r]")
# Markdown ends a cell at a bar, and sets what lies between two dollars as mathematics.
_MARKUP = re.compile(r"(\\*)(\||\$(?=.*\$))")


def mean_and_interval(
    name: str, values: Any, confidence: float, prefix: str = "ci"
) -> dict[str, float]:
    """Returns a mean and its interval, which is NaN for a single value."""
    if not (isinstance(confidence, numbers.Real) and 0 < float(confidence) < 1):
        raise ValueError(f"confidence must be between 0 and 1, such as 0.95; got {confidence!r}.")
    quantile = _checks.require("scipy.special", "evaluate").stdtrit
    mean, reach = values.mean(), math.nan
    if len(values) > 1:
        reach = quantile(len(values) - 1, (1 + float(confidence)) / 2) * values.sem()
    return {name: mean, f"{prefix}_low": mean - reach, f"{prefix}_high": mean + reach}


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]], **options: Any) -> str:
    """Returns a table that reads well in a terminal too. `options` are `tabulate`'s."""
    cells = [list(map(_markdown_cell, row)) for row in (header, *rows)]
    # A name such as "1e3" is not a number.
    return tabulate(cells[1:], cells[0], **{"tablefmt": "github", **options}, disable_numparse=True)


def frame_as_markdown(table: Any, decimals: int) -> str:
    """Takes a DataFrame, whose index is shown too. NaN is a dash."""
    table = table.reset_index()
    rows = (
        [("-" if v != v else f"{v:.{decimals}f}") if isinstance(v, float) else v for v in row]
        for row in table.itertuples(index=False)
    )
    return markdown(list(table.columns), rows)


def _markdown_cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    return _MARKUP.sub(r"\1\1\\\2", " ".join(value.splitlines()))


def write_csv(table: Any, path: str | os.PathLike[str]) -> None:
    """Writes a DataFrame, with ' before any text that a spreadsheet would take for a formula."""
    texts = {name: table[name].map(_csv_cell) for name in table.select_dtypes(exclude="number")}
    with replacing(path) as partial:
        table.assign(**texts).rename(columns=_csv_cell).to_csv(partial, index=False)


def _csv_cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def new_figure(width: float, height: float) -> Any:
    figures = _checks.require("matplotlib.figure", "evaluate")
    return figures.Figure((width, height), layout="constrained")


def scale_for_scores(axes: Any) -> None:
    """Keeps 0 to 1 readable: a narrow published range can give a score of over 100."""
    low, high = axes.dataLim.intervalx
    if low < -2 or high > 2:
        axes.set_xscale("symlog", linthresh=1, linscale=3)
        powers = [sign * 10**power for power in range(7) for sign in (-1, 1)]
        ticks = [-0.5, 0, 0.5, *powers]
        axes.set_xticks([tick for tick in ticks if min(low, 0) <= tick <= max(high, 1)])
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_xlabel(f"{axes.get_xlabel()}, logarithmic beyond ±1")


def save_figure(figure: Any, path: str | os.PathLike[str] | None) -> Any:
    """Returns the figure, having saved it if there is a path."""
    if path is not None:
        with replacing(path) as partial:
            figure.savefig(partial, dpi=150, format=partial.suffix[1:] or "png")
    return figure
