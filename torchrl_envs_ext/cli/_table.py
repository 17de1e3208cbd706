"""Prints tables that read well in a terminal and paste into Markdown."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from torchrl_envs_ext._tables import markdown


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(markdown(header, rows))
