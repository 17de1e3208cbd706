"""Short digests of games and policies, by which a progress file knows its own run."""

from __future__ import annotations

import contextlib
import hashlib
import io
import types
from collections.abc import Mapping
from typing import Any

import cloudpickle
import numpy as np
import torch

from torchrl_envs_ext.evaluation.episodes import PopulatedGame
from torchrl_envs_ext.meltingpot.scenarios.population import by_name
from torchrl_envs_ext.policies.policy import PlayerPolicy

_PLAIN = (int, float, str)


def of_game(game: PopulatedGame) -> str:
    """Covers its settings and actions, and the bots that each place may get."""
    blueprint, places = game.blueprint, [each.choices for each in game.populations]
    text = blueprint.settings(0).text + (blueprint.rules.digest if blueprint.rules else "")
    return _digest(repr((text, blueprint.action_set, places)).encode())


def of_policies(policies: Any) -> dict[str, Any]:
    """Covers what a bot's identity cannot, such as the network that a function calls."""
    digests: dict[str, Any] = {}
    for name, policy in by_name(policies).items():
        if isinstance(policy, Mapping):
            digests[name] = of_policies(policy)
        elif callable(policy) and type(policy) is not PlayerPolicy:
            reader = _Reader()
            reader.dump(policy)
            digests[name] = _digest("".join(sorted(reader.found)).encode())
    return digests


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class _Reader(cloudpickle.Pickler):
    """Gathers the weights and the code that an object holds. Its pickle differs by process."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.found: set[str] = set()

    def persistent_id(self, part: Any) -> str | None:
        data = b""
        if isinstance(part, torch.Tensor):
            if not torch.nn.parameter.is_lazy(part):
                flat = part.detach().to_dense().cpu().contiguous().reshape(-1)
                data = flat.view(torch.uint8).numpy().tobytes()
        elif isinstance(part, np.ndarray) and not part.dtype.hasobject:
            data = part.tobytes()
        elif isinstance(part, types.CodeType):
            constants = [value for value in part.co_consts if isinstance(value, _PLAIN)]
            data = part.co_code + repr((part.co_names, constants)).encode()
        elif isinstance(part, types.CellType):
            with contextlib.suppress(ValueError):  # It is empty.
                if isinstance(part.cell_contents, _PLAIN):
                    data = repr(part.cell_contents).encode()
        if data:
            self.found.add(_digest(data))
        return "tensor" if isinstance(part, torch.Tensor) else None
