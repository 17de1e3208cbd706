"""A network over what one Melting Pot player may see."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import torch
from torch import nn

from torchrl_envs_ext import _checks
from torchrl_envs_ext.policies.custom import CustomTorso, describe_env
from torchrl_envs_ext.policies.game import TrainedGame
from torchrl_envs_ext.policies.permitted import PERMITTED_OBSERVATIONS
from torchrl_envs_ext.tiles.encoder import TileEncoder
from torchrl_envs_ext.tiles.pixel_encoder import PixelEncoder
from torchrl_envs_ext.tiles.renderer import TileRenderer

__all__ = ["PlayerNetwork"]

_PICTURES = {"rgb": "RGB", "tiles": "TILES"}
PATCH = 8  # The side of a stock sprite.


class PlayerNetwork(nn.Module):
    """Maps one player's observations to `outputs` numbers; all players share the weights.

    It is called with one tensor for each of `observation_names`, with any leading
    dimensions, and reads only what the evaluation protocol permits.

    Args:
        env: A Melting Pot env, on pixels or on tiles. It is not kept.
        outputs: The size of the output; by default one logit for each action.
        group: The group whose specs are read; by default the first.
        hidden: The width of the two hidden layers.
        channels: The 3x3 convolutions over the grid of cells. By default tiles get
            none, and pixels one of 32 channels.
        cell_features: The features of one cell: a tile's embedding, or the output of
            an 8x8 convolution of stride 8, divided by the env's `downsample`.
        memory: Adds an LSTM. A call then also takes its state, `(..., 2, hidden)` or None, and
            `is_init`, which blanks that; and returns the outputs and the next state.
        network: A function of the env that makes a module from observations to features, in
            place of the picture's encoder. `channels` and `cell_features` are then not used.
        also_reads: Names of further observations, such as those that a transform adds.

    Attributes:
        config: Plain values that describe the architecture.
        game: The env's game, which a checkpoint keeps.
        observation_names: The picture's name, then the vectors' names.
        tile_renderer: What the tile ids mean; None for pixels.
    """

    game: TrainedGame
    tile_renderer: TileRenderer | None

    def __init__(
        self,
        env: Any,
        outputs: int | None = None,
        *,
        group: str | None = None,
        hidden: int = 128,
        channels: Sequence[int] | None = None,
        cell_features: int = 16,
        memory: bool = False,
        network: Callable[[Any], nn.Module] | None = None,
        also_reads: Sequence[str] = (),
    ) -> None:
        super().__init__()
        group = chosen_group(env, group)
        specs, lead = env.observation_spec[group, "observation"], len(env.batch_size) + 1
        shapes = {name: list(spec.shape[lead:]) for name, spec in specs.items()}
        mode = "tiles" if "TILES" in shapes else "rgb"
        picture = shapes.get(_PICTURES[mode], [])
        if network is None and (len(picture) != 3 or (mode == "rgb" and picture[-1] != 3)):
            raise ValueError(
                f'The group {group!r} has no "TILES", and no "RGB" of shape (height, width, 3). '
                "Pass the env without transforms of its pictures."
            )
        if channels is None:
            channels = [] if mode == "tiles" else [32]
        if outputs is None:
            outputs = env.full_action_spec[group, "action"].space.n
        permitted = getattr(env, "permitted_observations", PERMITTED_OBSERVATIONS)
        further = {_checks.one_of("observation", name, shapes) for name in also_reads}
        vectors = sorted((permitted.intersection(shapes) - {"RGB"}) | further)
        config = {
            "observations": mode,
            "substrate": getattr(getattr(env, "base_env", env), "substrate_name", None),
            "frame_skip": getattr(env, "base_env", env).frame_skip,
            "picture": picture,
            "vectors": {name: shapes[name] for name in vectors},
            "outputs": _checks.integer("outputs", outputs, minimum=1),
            "hidden": _checks.integer("hidden", hidden, minimum=1),
            "channels": [_checks.integer("Each of channels", c, minimum=1) for c in channels],
            "cell_features": _checks.integer("cell_features", cell_features, minimum=1),
        }
        if _checks.flag("memory", memory):
            config["memory"] = True
        if (downsample := getattr(getattr(env, "base_env", env), "downsample", 1)) > 1:
            config["downsample"] = downsample
        if mode == "rgb" and any(side % _patch(config) for side in picture[:2]):
            config["padded"] = True  # A checkpoint without it cuts the remainder off.
        if network is not None:
            names = [_PICTURES[mode]] * bool(picture) + vectors
            config["custom"] = describe_env(env, {n: specs[n] for n in names}, lead, network)
        self._build(config, env.tile_renderer() if mode == "tiles" else None, network)
        self.game = TrainedGame.of(env)
        self.to(env.device)

    @classmethod
    def _from_config(
        cls,
        config: Mapping[str, Any],
        renderer: TileRenderer | None,
        game: TrainedGame | None = None,
        make: Callable[[Any], nn.Module] | None = None,
    ) -> Self:
        network = cls.__new__(cls)
        nn.Module.__init__(network)
        network._build(dict(config), renderer, make)
        network.game = game or TrainedGame()
        return network

    def _build(self, config: dict[str, Any], renderer: TileRenderer | None, make: Any) -> None:
        self.config = config
        self.observation_names = (_PICTURES[config["observations"]], *config["vectors"])
        # Not a submodule: losses and collectors would copy its sprites with every update.
        vars(self)["tile_renderer"] = renderer
        hidden, cell, channels = config["hidden"], config["cell_features"], config["channels"]
        width = hidden + sum(map(math.prod, config["vectors"].values()))
        self.torso: Any
        if self.is_custom:
            self.torso = CustomTorso(make, config, renderer)
            self.observation_names, width = self.torso.names, self.torso.out_features
        elif renderer is None:
            self.torso = _pixel_encoder(config)
        else:
            grid = config["picture"][:2]
            self.torso = TileEncoder(
                renderer, hidden, grid=grid, embedding_dim=cell, channels=channels
            )
        if self.has_memory:  # The head sees the present beside it, which speeds early learning.
            self.lstm, width = nn.LSTMCell(width, hidden), width + hidden
        last = nn.Linear(hidden, config["outputs"])
        with torch.no_grad():  # So that a new policy is close to uniform.
            last.weight.mul_(0.1)
            last.bias.zero_()
        self.head = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), last)

    @property
    def has_memory(self) -> bool:
        return self.config.get("memory", False)

    @property
    def is_custom(self) -> bool:
        """Whether it was made with `network`."""
        return "custom" in self.config

    def forward(self, *observed: Any) -> Any:
        if not self.has_memory:
            return self.head(self._features(*observed))
        *seen, memory, is_init = observed
        if is_init is None or (memory is None and not is_init.all()):
            raise ValueError(
                'A network with memory needs "is_init", and its "memory" of the step before. '
                "Use env.append_transform(policy.memory_transform(env))."
            )
        features = self._features(*seen)
        if memory is None:
            memory = features.new_zeros(*features.shape[:-1], 2, self.lstm.hidden_size)
        memory = memory.masked_fill(is_init.view(*is_init.shape, 1, 1), 0).view_as(memory)
        following = self._remember(features, memory)
        return self.head(torch.cat([features, following[..., 0, :]], -1)), following

    def _remember(self, features: torch.Tensor, memory: torch.Tensor) -> torch.Tensor:
        state = memory.reshape(-1, *memory.shape[-2:]).unbind(1)
        return torch.stack(self.lstm(features.reshape(len(state[0]), -1), state), 1).view_as(memory)

    def _features(self, picture: torch.Tensor, *vectors: torch.Tensor) -> torch.Tensor:
        if self.is_custom:
            return self.torso(picture, *vectors)
        self._check_picture(picture.shape[-3:])
        if self.tile_renderer is None and not self.config.get("padded"):
            picture = picture[..., : self.torso.size[0], : self.torso.size[1], :]
        return self._with_vectors(self.torso(picture), vectors)

    def _check_picture(self, shape: Sequence[int]) -> None:
        compared = 3 if self.tile_renderer is None else 2  # Tiles may have any depth.
        if len(shape) != 3 or list(shape)[:compared] != self.config["picture"][:compared]:
            raise ValueError(
                f"This network takes pictures of shape {tuple(self.config['picture'])}, got "
                f"{tuple(shape)}. Use it on the substrate that it was made for."
            )

    def _with_vectors(
        self, features: torch.Tensor, vectors: Sequence[torch.Tensor]
    ) -> torch.Tensor:
        if not self.config["vectors"]:
            return features
        shapes = zip(vectors, self.config["vectors"].values(), strict=True)
        lead = features.shape[:-1]
        flat = torch.cat(
            [each.to(features.dtype).reshape(*lead, math.prod(shape)) for each, shape in shapes], -1
        )
        # Counts and rewards have no bound.
        return torch.cat([features, flat.abs().log1p().copysign(flat)], -1)


def _patch(config: Mapping[str, Any]) -> int:
    return max(PATCH // config.get("downsample", 1), 1)


def _pixel_encoder(config: Mapping[str, Any]) -> PixelEncoder:
    patch, size = _patch(config), config["picture"][:2]
    return PixelEncoder(
        size if config.get("padded") else [side - side % patch for side in size],
        config["hidden"],
        cell_features=config["cell_features"],
        channels=config["channels"],
        patch=patch,
    )


def chosen_group(env: Any, group: str | None) -> str:
    """Returns `group` if the env has it, or the env's first group for None."""
    groups = getattr(env, "group_map", None)
    if not isinstance(groups, Mapping):
        raise TypeError(f"Expected a Melting Pot env, got {type(env).__name__}.")
    return next(iter(groups)) if group is None else _checks.one_of("group", group, groups)
