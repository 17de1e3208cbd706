"""`env.describe`: what a player sees and holds, as text."""

from __future__ import annotations

from tensordict import TensorDictBase

from torchrl_envs_ext.core.rows import Rows
from torchrl_envs_ext.meltingpot.observing.text import describe_values, describe_view
from torchrl_envs_ext.meltingpot.observing.words import phrases
from torchrl_envs_ext.policies.permitted import PERMITTED_OBSERVATIONS
from torchrl_envs_ext.tiles.atlas import Atlas

_DESCRIBED = PERMITTED_OBSERVATIONS - {"COLLECTIVE_REWARD", "RGB"}


class Describer:
    """Reads the players' views from an env's rows, in the ids of `atlas`."""

    def __init__(self, atlas: Atlas, rows: Rows) -> None:
        self._atlas, self._phrases, self._rows = atlas, phrases(atlas), rows

    def describe(self, player: int, seen: TensorDictBase, places: int | None) -> list[str]:
        """Returns a text for each row. `seen` holds the player's observations, by row."""
        own, texts = seen.select(*_DESCRIBED, strict=False).cpu(), []
        views = self._rows.call("view_tiles", range(self._rows.size), player, self._atlas)
        for row, (tiles, eye) in enumerate(views):
            values = {key: value[row].double().numpy() for key, value in own.items()}
            view = describe_view(tiles, self._atlas.names, self._phrases, eye, places)
            texts.append("\n".join(view + describe_values(values)))
        return texts
