"""What a simulator must provide. NumPy only: workers import this, and no torch."""

from __future__ import annotations

import abc
import dataclasses
import enum
import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

Key = tuple[str, ...]
Arrays = Mapping[Key, np.ndarray]
Outs = Sequence[Mapping[Key, Any]]
"""Several places for observations, each as `BatchSimulator.observe` takes one."""
Failures = dict[int, Exception]
"""What some rows of a batch raised, by row."""
RESEEDS = "reseeds"
"""A reset option: `[frame, seed]` pairs. After that frame, chance comes from that seed."""


@dataclasses.dataclass(frozen=True, eq=False)
class Field:
    """The shape, dtype and range of one array. Text has dtype `object`."""

    shape: tuple[int, ...]
    dtype: Any
    low: Any = None
    high: Any = None
    choices: int | None = None
    """If set, values are categorical: 0 to `choices - 1`."""


@dataclasses.dataclass(frozen=True, eq=False)
class Layout:
    """The arrays of one simulator, and picklable facts that its env needs.

    `info["row_bytes"]`, if given, is the memory that a row takes beside those arrays.
    """

    observations: Mapping[Key, Field]
    actions: Mapping[Key, Field]
    rewards: Mapping[Key, Field]
    info: Mapping[str, Any] = dataclasses.field(default_factory=dict)


class Ending(enum.IntEnum):
    """How a frame left the episode. The values are bits."""

    NONE = 0
    TERMINATED = 1
    TRUNCATED = 2
    BOTH = 3


@dataclasses.dataclass(frozen=True)
class Episode:
    """Episode number `index` of the stream that the user's seed `stream` names."""

    stream: int
    index: int

    @property
    def seed(self) -> int:
        """A 32-bit seed: a permutation of `index`, keyed by `stream`.

        A stream thus never repeats a seed, and two streams are unrelated.
        Saved states rely on this function: it must never change.
        """
        left, right = divmod(self.index % 2**32, 2**16)
        for turn in range(4):
            digest = hashlib.sha256(f"{self.stream}/{turn}/{right}".encode()).digest()
            left, right = right, left ^ int.from_bytes(digest[:2], "big")
        return left << 16 | right

    def next(self) -> Episode:
        return Episode(self.stream, self.index + 1)


class Episodes:
    """One `Episode`, or None, for each row of a batch. They are kept as two arrays.

    Attributes:
        streams: Python integers, since a seed has no limit.
        indices: int64; -1 where there is no episode.
    """

    def __init__(self, streams: np.ndarray, indices: np.ndarray) -> None:
        self.streams, self.indices = streams, indices

    @classmethod
    def of(cls, episodes: Iterable[Episode | None]) -> Episodes:
        listed = [episode or Episode(0, -1) for episode in episodes]
        return cls(
            np.array([episode.stream for episode in listed], object),
            np.array([episode.index for episode in listed], np.int64),
        )

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, row: int | slice) -> Any:
        if isinstance(row, slice):
            return Episodes(self.streams[row], self.indices[row])
        index = int(self.indices[row])
        return None if index < 0 else Episode(self.streams[row], index)

    def __setitem__(self, row: int, episode: Episode | None) -> None:
        self.streams[row], self.indices[row] = (
            (episode.stream, episode.index) if episode else (0, -1)
        )

    def copy_from(self, other: Episodes, rows: np.ndarray) -> None:
        """Takes over the other's episodes in the rows of a mask."""
        np.copyto(self.streams, other.streams, where=rows)
        np.copyto(self.indices, other.indices, where=rows)


class Simulator(abc.ABC):
    """One game. Seeds, masks, frame skip and validation are the caller's job.

    After any exception, `reset` must give a working simulator again.
    """

    def expect(self, episode: Episode) -> None:  # noqa: B027
        """Hints at the next episode; called before `layout` and after each reset."""

    @abc.abstractmethod
    def layout(self) -> Layout:
        """Describes the arrays. They are the same in every episode."""

    @abc.abstractmethod
    def reset(self, episode: Episode, **options: Any) -> None:
        """Starts an episode that depends on nothing but the arguments."""

    @abc.abstractmethod
    def step(self, actions: Arrays, rewards: Arrays) -> Ending:
        """Plays one frame, and adds its rewards to `rewards` in place.

        `actions` is overwritten later: copy what you keep.
        """

    @abc.abstractmethod
    def observe(self, out: Arrays) -> None:
        """Fills every observation in place, once after each reset or step.

        A step is several frames under frame skip.
        """

    def close(self) -> None:  # noqa: B027
        """Releases the game."""


@dataclasses.dataclass(frozen=True)
class RowConfig:
    """How every row of a batch is stepped."""

    frame_skip: int = 1
    max_frames: int | None = None


@dataclasses.dataclass(frozen=True)
class StepArrays:
    """What a batch's step reads and writes. Each array has the row first.

    Attributes:
        actions: Valid ones, in the rows that are to step.
        rewards: Each becomes the sum over the step's frames.
        frames: int64; counts the frames of each row's episode. The caller zeroes it at a reset.
        endings: uint8; becomes the step's `Ending`.
    """

    actions: Arrays
    rewards: Arrays
    frames: np.ndarray
    endings: np.ndarray


class BatchSimulator(abc.ABC):
    """Many games at once, so that no Python need run for each.

    `rows` is a mask: a bool array with one entry for each game. The other rows, and their
    parts of the caller's arrays, are left alone. A row that fails is reported and does not stop
    the others; a reset must then give it a working game again.
    """

    redraws = False
    """Whether `observe` may be called at any time, and for any row: one that has no episode
    gets zeros. Observations then go straight into the tensors that the env returns."""

    cell_size = 0
    """For a simulator that `redraws` pictures made of square cells: a cell's side in pixels."""
    celled: Collection[Key] = ()
    """The keys of those pictures. `draw` gives each cell's int32 code under `(*key, "codes")`."""

    @abc.abstractmethod
    def start(self, first: Episodes, config: RowConfig) -> None:
        """Called once, before all else. `first` hints at each row's first episode."""

    @abc.abstractmethod
    def layout(self) -> Layout:
        """Describes the arrays of one row."""

    @abc.abstractmethod
    def reset(self, rows: np.ndarray, episodes: Episodes, /, **options: Any) -> Failures:
        """Starts each row's episode, which depends on nothing but the arguments."""

    @abc.abstractmethod
    def step(self, rows: np.ndarray, arrays: StepArrays) -> Failures:
        """Plays `frame_skip` frames in each row, or fewer if its episode ends.

        The frame that brings `frames` to `max_frames` ends it, with `Ending.TRUNCATED`.
        """

    @abc.abstractmethod
    def observe(self, rows: np.ndarray, out: Mapping[Key, Any]) -> Failures:
        """Fills the rows of every observation in place, after each reset or step.

        If the simulator `redraws`, and its env splits an array among groups of players,
        `out` holds a list in that array's place: one array for each player, with the row first.
        """

    def draw(self, rows: np.ndarray, outs: Outs) -> Failures:
        """Only if it `redraws`: as `observe`, but for several `out`s, which may lack keys.

        Their rows need not be adjacent in memory, and only the first `out` is read soon.
        Override it to draw only what is asked for, once.
        """
        failures: Failures = {}
        fields = self.layout().observations.items()
        for out in filter(None, outs):
            spare = {k: np.empty((len(rows), *f.shape), f.dtype) for k, f in fields if k not in out}
            failures |= self.observe(rows, {**spare, **out})
        return failures

    def step_and_draw(self, rows: np.ndarray, arrays: StepArrays, outs: Outs) -> Failures:
        """Only if it `redraws`. Override it to do both while a row is in the cache."""
        return self.step(rows, arrays) or self.draw(rows, outs)

    def cell_pictures(self, first: int) -> np.ndarray:
        """Returns the pixels of the codes from `first` on: `(n, cell_size, cell_size, 3)`.

        A code never changes its meaning.
        """
        raise NotImplementedError

    def copy_out(self, rows: np.ndarray) -> list[bytes]:
        """Optional: returns the episode in each of the rows as it stands."""
        raise NotImplementedError

    def copy_in(
        self,
        rows: np.ndarray,
        episodes: Episodes,
        options: np.ndarray,
        copies: np.ndarray,
        frames: np.ndarray,
    ) -> Failures:
        """Goes on from copies, taken at `frames` of episodes that were reset with `options`."""
        raise NotImplementedError

    def call(self, row: int, name: str, *args: Any) -> Any:
        """Serves an env's `_call`: by default, the method `name` is given the row first."""
        return getattr(self, name)(row, *args)

    def close(self) -> None:  # noqa: B027
        """Releases the games."""
