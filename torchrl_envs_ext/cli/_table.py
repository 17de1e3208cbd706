"""Prints tables that read well in a terminal and paste into Markdown."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tabulate import tabulate


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    # A name such as "1e3" is not a number.
    print(tabulate(rows, header, tablefmt="github", disable_numparse=True))
