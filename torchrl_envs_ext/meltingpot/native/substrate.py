"""One game on the native engine, for bots to play in."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence

import numpy as np

from torchrl_envs_ext.meltingpot.events import Counted, Event
from torchrl_envs_ext.meltingpot.keys import ACTION, REWARD
from torchrl_envs_ext.meltingpot.native import _engine
from torchrl_envs_ext.meltingpot.native.batch import NativeBatch
from torchrl_envs_ext.meltingpot.substrate import (
    Substrate,
    check_sprite_size,
    warn_of_unknown_sprite,
)
from torchrl_envs_ext.protocol import (
    Arrays,
    Ending,
    Episode,
    Episodes,
    Failures,
    Layout,
    RowConfig,
    StepArrays,
)
from torchrl_envs_ext.tiles.atlas import Atlas

_THE_ROW = np.ones(1, np.bool_)


@functools.lru_cache(maxsize=32)
def _substituting(atlas: Atlas) -> _engine.Atlas:
    return _engine.Atlas(atlas.sprites, atlas.depth, True)


def _check(failures: Failures) -> None:
    if failures:
        raise failures[0]


class NativeSubstrate(Substrate):
    """A native batch of one row."""

    engine = "native"

    @functools.cached_property
    def _batch(self) -> NativeBatch:
        batch = NativeBatch(self.blueprint, self._options)
        batch.start(Episodes.of([self._expected]), RowConfig())
        return batch

    def layout(self) -> Layout:
        return self._batch.layout()

    def observation_names(self) -> Collection[str]:
        return self._batch.specs

    def _counted(self) -> Counted:
        return self._batch.wiring.counted

    def _start(self, episode: Episode) -> np.ndarray:
        _check(self._batch.reset(_THE_ROW, Episodes.of([episode])))
        self._arrays = StepArrays(
            {ACTION: np.zeros((1, self.players), np.int64)},
            {REWARD: np.zeros((1, self.players))},
            np.zeros(1, np.int64),
            np.zeros(1, np.uint8),
        )
        return self.read(self._batch.wiring.names("REWARD"))

    def _advance(self, actions: np.ndarray) -> tuple[np.ndarray, Ending]:
        self._arrays.actions[ACTION][0] = actions
        _check(self._batch.step(_THE_ROW, self._arrays))
        return self._arrays.rewards[REWARD][0].copy(), Ending(self._arrays.endings[0])

    def _write(self, out: Arrays) -> None:
        _check(self._batch.observe(_THE_ROW, {key: array[None] for key, array in out.items()}))

    def _frame_events(self) -> list[Event]:
        return self._batch.events(0)

    def read(self, names: Sequence[str]) -> np.ndarray:
        return self._batch.worlds.read(0, names)

    def tiles(self, names: tuple[str, ...], atlas: Atlas) -> np.ndarray:
        check_sprite_size(atlas, (self._batch.cell_size,) * 2)
        tiles = self._batch.worlds.read(0, names, _substituting(atlas))
        if _substituting(atlas).take_substituted():
            warn_of_unknown_sprite()
        return tiles

    def close(self) -> None:
        vars(self).pop("_batch", None)
