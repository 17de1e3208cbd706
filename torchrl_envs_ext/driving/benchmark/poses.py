"""Reads files of CARLA routes: on each line, the spawn points of a start and an end."""

from __future__ import annotations

import csv
import re
from pathlib import Path

# Not "1.000", which could be a thousand. Exponents are what numpy.savetxt writes.
_INDEX = re.compile(r"\d{1,9}(\.00?)?|\d(\.\d+)?[eE]\+0?\d", re.ASCII)
_COMMENT = re.compile(r"#(?!N/A|[A-Z][A-Z/0]*[!?])")  # Not a spreadsheet's #REF! or #N/A.
_VALUE = re.compile(r"\W*\d|#|(nan|n/?a|null|none)$", re.IGNORECASE)
_WORD = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_START = {"start", "from", "source", "src", "origin", "begin"}
_END = {"end", "to", "target", "dst", "destination", "goal", "finish"}


def _delimiter(line: str) -> str:
    return next((mark for mark in ";,\t" if mark in line), " ")


def _cells(line: str) -> list[str]:
    delimiter = _delimiter(line)
    if delimiter == " ":
        line = " ".join(line.split())
    try:
        row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        row = [line]
    return [cell.strip() for cell in row]


def _named_columns(header: list[str]) -> tuple[int, int] | None:
    """Returns the start's column and the end's, if the header names one of each."""
    words = [{word.lower() for word in _WORD.findall(cell)} for cell in header]
    starts, ends = ([i for i, w in enumerate(words) if w & names] for names in (_START, _END))
    return (starts[0], ends[0]) if len(starts) == len(ends) == 1 and starts != ends else None


def _pair(cells: list[str], header: list[str], exact: bool) -> tuple[int, int] | None:
    """Reads a line. Unless `exact`, the header's names may have several words each."""
    chosen = [cell for cell in cells if cell]
    if columns := _named_columns(header):
        if len(cells) == len(header):
            chosen = [cells[column] for column in columns]
        elif exact and sum(map(bool, header)) > 2:
            return None  # A cell is missing, and it may be the start or the end.
        elif columns[0] > columns[1]:
            chosen.reverse()
    if len(chosen) != 2 or not all(map(_INDEX.fullmatch, chosen)):
        return None
    start, end = map(float, chosen)
    return (int(start), int(end)) if start.is_integer() and end.is_integer() else None


def read_pose_pairs(path: Path) -> list[tuple[int, int]]:
    """Returns the (start, end) pairs.

    Lines without numbers may come first. If one names a start and an end column,
    those are read; otherwise every line must hold just the two numbers.
    """
    pairs: list[tuple[int, int]] = []
    header: list[str] = []
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    for number, line in enumerate(text.split("\n"), start=1):
        data, comment, *_ = (*_COMMENT.split(line, maxsplit=1), "")
        cells = _cells(data)
        if not pairs and not any(map(_VALUE.match, cells)):
            names = cells if any(cells) else _cells(comment)  # NumPy's header is a comment.
            if _named_columns(names) and (any(cells) or len(names) == 2):
                header = names
        elif any(cells):
            pair = _pair(cells, header, exact=_delimiter(data) != " ")
            if pair is None:
                raise ValueError(
                    f"{path}, line {number}: expected two whole numbers, a start and an end, as "
                    f"in '79 227'; got {line[:60]!r}. The file must be UTF-8; # starts a comment."
                )
            pairs.append(pair)
    if not pairs:
        raise ValueError(
            f"{path} holds no routes. Each line needs a start and an end, as in '79 227', "
            "and the file must be UTF-8."
        )
    return pairs
