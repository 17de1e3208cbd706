"""Reads files of CARLA routes: on each line, the spawn points of a start and an end."""

from __future__ import annotations

import csv
import re
from pathlib import Path

_INDEX = re.compile(r"(\d{1,9})(\.00?)?", re.ASCII)  # "1.000" could be a thousand.
_START = {"start", "from", "source", "src", "origin", "begin"}
_END = {"end", "to", "target", "dst", "destination", "goal", "finish"}


def _cells(line: str) -> list[str]:
    line = line.partition("#")[0]
    delimiter = next((mark for mark in ";,\t" if mark in line), " ")
    if delimiter == " ":
        line = " ".join(line.split())
    row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in row]


def _column(header: list[str], names: set[str]) -> int | None:
    words = (set(re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", cell)) for cell in header)
    found = [i for i, cell in enumerate(words) if names & set(map(str.lower, cell))]
    return found[0] if len(found) == 1 else None


def read_pose_pairs(path: Path) -> list[tuple[int, int]]:
    """Returns the (start, end) pairs.

    Lines without numbers may come first. If the last of them names a start and an
    end column, those are read; otherwise every line must hold just the two numbers.
    """
    pairs: list[tuple[int, int]] = []
    columns: tuple[int, int, int] | None = None
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    for number, line in enumerate(text.split("\n"), start=1):
        try:
            cells = _cells(line)
        except csv.Error:
            cells = [line]
        filled = [cell for cell in cells if cell]
        if not filled:
            continue
        if not pairs and not any(re.match(r"\W*\d", cell) for cell in filled):
            start, end = _column(cells, _START), _column(cells, _END)
            named = start is not None and end is not None and start != end
            columns = (start or 0, end or 0, len(cells)) if named else None
            continue
        if columns and len(cells) == columns[2]:
            filled = [cells[columns[0]], cells[columns[1]]]
        elif columns and columns[0] > columns[1]:
            filled.reverse()
        matches = [_INDEX.fullmatch(cell) for cell in filled]
        if len(matches) != 2 or not (matches[0] and matches[1]):
            raise ValueError(
                f"{path}, line {number}: expected two whole numbers, a start and an end, as in "
                f"'79 227'; got {line[:60]!r}. The file must be UTF-8; # starts a comment."
            )
        pairs.append((int(matches[0][1]), int(matches[1][1])))
    if not pairs:
        raise ValueError(
            f"{path} holds no routes. Each line needs a start and an end, as in '79 227', "
            "and the file must be UTF-8."
        )
    return pairs
