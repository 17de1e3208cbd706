"""`ascii_map=`: a map as a person typed it."""

from __future__ import annotations

import dataclasses
import statistics
import warnings
from collections.abc import Mapping
from typing import Any

from torchrl_envs_ext.meltingpot.stock import maps


@dataclasses.dataclass(frozen=True)
class TypedMap:
    """A rectangle of characters.

    Attributes:
        first_line: Where the first row stood in the text, counted from 1.
        margins: How far each row was indented.
    """

    rows: tuple[str, ...]
    first_line: int
    margins: tuple[int, ...]

    @classmethod
    def read(cls, text: Any) -> TypedMap:
        """Takes off the blank lines around a map, and its indentation."""
        if not isinstance(text, str) or not text.strip():
            raise ValueError(f"ascii_map must be text with a line for each row, got {text!r:.60}.")
        lines = maps.as_on_unix(text).split("\n")
        if not (lines[0] or lines[-1].strip()):
            lines.pop()  # The indentation of the closing quotes.
        width = max(len(line) for line in lines if line.strip())
        # A line of spaces that is as wide as the others is a row of empty cells.
        kept = [number for number, line in enumerate(lines) if line.strip() or len(line) == width]
        lines = lines[kept[0] : kept[-1] + 1]
        margins = [_margin(lines)] * len(lines)
        if kept[0] == 0 and len(lines[0]) == len(lines[-1]) - (rest := _margin(lines[1:])):
            margins = [0] + [rest] * len(lines[1:]) if rest else margins  # Right after the quotes.
        rows = tuple(line[margin:] for line, margin in zip(lines, margins, strict=True))
        typed = cls(rows, kept[0] + 1, tuple(margins))
        typed._check_shape()
        return typed

    @property
    def text(self) -> str:
        """In the form of the stock maps."""
        return "\n".join(["", *self.rows, ""])

    def _check_shape(self) -> None:
        widths = [len(row) for row in self.rows]
        maps.check_cells(self.rows)
        usual = statistics.mode(widths)
        for line, width in enumerate(widths, self.first_line):
            if width != usual:
                raise ValueError(
                    f"ascii_map is ragged: line {line} has {width} cells, and line "
                    f"{self.first_line + widths.index(usual)} has {usual}. Make all rows equally "
                    "long; a space counts, at the end of a line too."
                )

    def warn_of_trailing_spaces(self, stock_map: str) -> None:
        """They are unseen, so they are likely a mistake, unless the stock map is padded too."""
        if all(row.endswith(" ") for row in self.rows) and " \n" not in stock_map:
            warnings.warn(
                "Every row of the map ends in a space, which makes a further column of cells. "
                "Remove them if you do not mean that.",
                stacklevel=2,
            )

    def check_characters(self, legend: Mapping[str, str]) -> None:
        for row, cells in enumerate(self.rows):
            for column, character in enumerate(cells):
                if character not in legend:
                    known = ", ".join(f"{each!r} ({name})" for each, name in legend.items())
                    raise ValueError(
                        f"ascii_map has the unknown character {character!r} at "
                        f"{self.place(row, column)}. This substrate has: {known}."
                    )

    def place(self, row: int, column: int) -> str:
        """Says where a cell stood in the text."""
        return f"line {self.first_line + row}, column {self.margins[row] + column + 1}"


def _margin(lines: list[str]) -> int:
    return min((len(line) - len(line.lstrip(" \t")) for line in lines if line.strip()), default=0)
