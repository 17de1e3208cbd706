"""The env's side of `variants=`: it picks each episode's, and the simulators are told."""

from __future__ import annotations

import collections
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from torchrl_envs_ext import _checks
from torchrl_envs_ext.core import state_format
from torchrl_envs_ext.core.branching import BranchingEnv
from torchrl_envs_ext.core.env import one_at_a_time
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.meltingpot.variants import VariantWeights


class VariantsEnv(BranchingEnv):
    """A variant is an option of the reset, so a saved state plays it again whatever the weights."""

    _blueprint: Blueprint
    _weights: VariantWeights | None = None

    @property
    def variant_weights(self) -> Any:
        """How likely each variant is; None without variants. Set it for the episodes to come."""
        return self._weights and self._weights.values

    @variant_weights.setter
    def variant_weights(self, weights: Any) -> None:
        self._weights = VariantWeights(weights, self._count_variants("variant_weights"))
        given = self.__dict__["_arguments"][1]
        if "variants" in given:  # A subclass may take other arguments.
            given["variant_weights"] = self._weights.values

    def _count_variants(self, asked: str) -> int:
        if not self._blueprint.variants:
            raise ValueError(f"{asked} needs an env that was built with variants=[...].")
        return len(self._blueprint.variants)

    def _game_in(self, row: int) -> Blueprint:
        return self._blueprint.games[self._log.options[row].get("variant", 0)]

    def _reset_rows(self, rows: Sequence[int], options: dict[str, Any]) -> None:
        if unknown := [name for name in options if name != "variant"]:
            raise TypeError(f"reset() takes only `seed` and `variant`, got {', '.join(unknown)}.")
        if (variant := options.get("variant")) is not None:
            last = self._count_variants("reset(variant=)") - 1
            variant = variant.item() if np.prod(getattr(variant, "shape", 0)) == 1 else variant
            variant = _checks.integer("variant", variant, minimum=0, maximum=last)
            return super()._reset_rows(rows, {"variant": variant})
        if self._weights is None:
            return super()._reset_rows(rows, {})
        by_variant = collections.defaultdict(list)
        for row in rows:
            by_variant[self._weights.draw(self._batch.upcoming[row])].append(row)
        for variant, alike in by_variant.items():
            super()._reset_rows(alike, {"variant": variant})

    @one_at_a_time
    def _pictures(self, method: str, *args: Any) -> torch.Tensor:
        if not self._blueprint.variants or args[0] is not None:
            return super()._pictures(method, *args)
        # Smaller worlds get a black border, so that a batch stacks and a video keeps its size.
        self._require_episode("render")
        pictures = self._call(method, *args)
        stream = self._batch.upcoming[0].stream
        maps = [game.settings(stream).ascii_map.split("\n") for game in self._blueprint.variants]
        sizes = np.array([(len(rows), max(map(len, rows))) for rows in maps])
        cell = pictures[0].shape[0] // sizes[self._game_in(0).variant_index, 0]
        padded = np.zeros((len(pictures), *(sizes.max(0) * cell), 3), np.uint8)
        for picture, frame in zip(pictures, padded, strict=True):
            frame[: picture.shape[0], : picture.shape[1]] = picture
        return torch.from_numpy(padded if self.batch_size else padded[0])

    def _state_recipe(self) -> dict[str, Any]:
        return {"variant_weights": json.dumps(self.variant_weights)}  # A collector rounds floats.

    @one_at_a_time
    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> None:
        """Plays the saved episodes again, up to where they were, and takes their variants' weights.

        An empty state changes nothing. `strict` is accepted for TorchRL, and a state is checked
        in full whatever its value.

        Raises:
            ValueError: The state is damaged, or comes from another version or kind of env. The
                env is then as it was.
        """
        if self._weights is None or state_format.is_blank(state_dict):
            return super().load_state_dict(state_dict, strict)
        state_format.unseal(state_dict, "actions", self._identity())
        try:
            saved = json.loads(state_dict["recipe"]["variant_weights"])
            weights = VariantWeights(saved, len(self._blueprint.variants))
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError("The state is damaged: it lacks the variants' weights.") from error
        super().load_state_dict(state_dict, strict)
        self.variant_weights = weights.values
