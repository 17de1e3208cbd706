"""Transforms that make network-ready pictures, in envs and in replay buffers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from tensordict import LazyStackedTensorDict, NestedKey, TensorDictBase, unravel_key
from torchrl.collectors import Collector
from torchrl.data import Bounded, Composite
from torchrl.envs import Transform

from torchrl_envs_ext import _checks
from torchrl_envs_ext.core import callers
from torchrl_envs_ext.protocol import Key
from torchrl_envs_ext.tiles.checks import check_layout
from torchrl_envs_ext.tiles.drawing import picture_shape
from torchrl_envs_ext.tiles.renderer import TileRenderer, check_renderer

__all__ = ["RenderTiles", "ToImage"]

Keys: TypeAlias = Sequence[NestedKey] | NestedKey | None


def _path(key: NestedKey) -> Key:
    key = unravel_key(key)
    return (key,) if isinstance(key, str) else key


def _paths(name: str, keys: Keys) -> list[Key]:
    listed = [keys] if isinstance(keys, str | tuple) else [] if keys is None else keys
    if not isinstance(listed, list) or not all(isinstance(k, str | tuple) for k in listed):
        raise TypeError(f"{name} must be a key or a list of keys, got {type(keys).__name__}.")
    if keys is not None and not listed:
        raise ValueError(f"{name} is empty. Pass None for the default keys.")
    return [_path(key) for key in listed]


class _PictureTransform(Transform):
    """Finds the keys, keeps the specs right and formats the pictures."""

    _source: str
    """The last name of the keys that are found by default."""
    _hint: str
    keep_inputs = True

    def __init__(
        self,
        in_keys: Keys,
        out_keys: Keys,
        channels_first: bool,
        dtype: torch.dtype,
        scale: bool | None,
    ) -> None:
        sources, targets = _paths("in_keys", in_keys), _paths("out_keys", out_keys)
        targets = targets or [self._target(key) for key in sources]
        if len(sources) != len(targets) or len(set(targets)) != len(targets):
            raise ValueError(
                f"out_keys needs one distinct key for each of in_keys, got {targets} for {sources}."
            )
        floating = isinstance(dtype, torch.dtype) and dtype.is_floating_point
        if not floating and dtype is not torch.uint8:
            raise ValueError(f"dtype must be torch.uint8 or a floating dtype, got {dtype!r}.")
        scale = floating if scale is None else _checks.flag("scale", scale)
        if scale and not floating:
            raise ValueError("scale=True needs a floating dtype, such as dtype=torch.float32.")
        super().__init__(in_keys=sources, out_keys=targets)
        self.channels_first = _checks.flag("channels_first", channels_first)
        self.dtype, self.scale = dtype, scale

    def _target(self, key: Key) -> Key:
        """Returns the default output key of an input key."""
        raise NotImplementedError

    def _picture_shape(self, key: Key, value: Any) -> tuple[int, ...]:
        """Checks an input tensor or spec, and returns its pictures' shape, channels last."""
        raise NotImplementedError

    def _draw(self, value: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def _pairs(self, data: Any, *, tolerant: bool = False) -> dict[Key, Key]:
        """Maps the input keys that a TensorDict or spec holds to their output keys."""
        present = [_path(key) for key in data.keys(True, True)]
        pairs = {}
        missing = []
        for source, target in zip(map(_path, self.in_keys), map(_path, self.out_keys), strict=True):
            both = {source: target, ("next", *source): ("next", *target)}
            found = {key: out for key, out in both.items() if key in present}
            pairs.update(found)
            if not found:
                missing.append(f"key {unravel_key(source)!r}")
        if not self.in_keys:
            pairs = {key: self._target(key) for key in present if key[-1] == self._source}
            missing = [] if pairs else [f"key named {self._source!r}"]
        if missing and not (tolerant or self.missing_tolerance):
            raise KeyError(
                f"{type(self).__name__} found no {missing[0]} among "
                f"{[unravel_key(key) for key in present]}. {self._hint}"
            )
        return pairs

    def _dropped(self, pairs: dict[Key, Key]) -> list[Key]:
        return [] if self.keep_inputs else [key for key in pairs if key not in pairs.values()]

    def _convert(self, key: Key, value: torch.Tensor) -> torch.Tensor:
        self._picture_shape(key, value)
        picture = self._draw(value)
        if self.channels_first:
            picture = picture.movedim(-1, -3).contiguous()  # Cheapest while still bytes.
        picture = picture.to(self.dtype)
        return picture.div_(255) if self.scale else picture

    def _transform(self, data: TensorDictBase, *, tolerant: bool = False) -> TensorDictBase:
        pairs = self._pairs(data, tolerant=tolerant)
        # All are made before any is set, so that an error leaves the data as it was.
        pictures = {out: self._convert(key, data.get(key)) for key, out in pairs.items()}
        if isinstance(data, LazyStackedTensorDict):
            data = data.copy()  # Its members may be the very items that a ListStorage holds.
        for key, picture in pictures.items():
            data.set(key, picture)
        for key in self._dropped(pairs):
            data.del_(key)
        return data

    def forward(self, tensordict: TensorDictBase) -> TensorDictBase:
        """Transforms stored or collected data, at the root and under "next"."""
        if {"collector", "next"} <= {*tensordict.keys()} and callers.outermost(
            Collector
        ) is not None:
            tensordict = tensordict.copy()  # A postproc is given the buffer of the batches to come.
        return self._transform(tensordict)

    def _call(self, next_tensordict: TensorDictBase) -> TensorDictBase:
        return self._transform(next_tensordict)

    def _reset(
        self, tensordict: TensorDictBase, tensordict_reset: TensorDictBase
    ) -> TensorDictBase:
        return self._transform(tensordict_reset, tolerant=True)

    def transform_observation_spec(self, observation_spec: Composite) -> Composite:
        pairs, specs = self._pairs(observation_spec), {}
        for key, out in pairs.items():
            *lead, height, width, _ = self._picture_shape(key, observation_spec[key])
            image = (3, height, width) if self.channels_first else (height, width, 3)
            high, device = 1 if self.scale else 255, observation_spec[key].device
            specs[out] = Bounded(0, high, (*lead, *image), device=device, dtype=self.dtype)
        for key, spec in specs.items():
            observation_spec[key] = spec
        for key in self._dropped(pairs):
            del observation_spec[key]
        return observation_spec

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(in_keys={self.in_keys or None}, "
            f"channels_first={self.channels_first}, dtype={self.dtype}, scale={self.scale})"
        )


class RenderTiles(_PictureTransform):
    """Draws tiles. By default it gives the keys and pixels of an RGB env.

    In a replay buffer it draws on sampling, at the root and under "next".

    Args:
        renderer: From `env.tile_renderer()`. In an env, it defaults to that env's.
        in_keys: The tiles. By default, every key named "TILES", at any depth.
        out_keys: The pictures. By default, "RGB" beside each of `in_keys`.
        channels_first: Whether pictures are `(..., 3, height, width)`.
        dtype: `torch.uint8` or a floating dtype.
        scale: Whether to divide by 255. By default, floats are scaled.
        keep_tiles: Whether the tiles stay in the output.
    """

    _source = "TILES"
    _hint = "Build the env with observations='tiles', or name the tiles in in_keys."

    def __init__(
        self,
        renderer: TileRenderer | None = None,
        in_keys: Keys = None,
        out_keys: Keys = None,
        *,
        channels_first: bool = False,
        dtype: torch.dtype = torch.uint8,
        scale: bool | None = None,
        keep_tiles: bool = True,
    ) -> None:
        super().__init__(in_keys, out_keys, channels_first, dtype, scale)
        self.keep_inputs = _checks.flag("keep_tiles", keep_tiles)
        self._given = None if renderer is None else check_renderer(renderer)
        # The parent env's renderer, and a former parent's. They are set through __dict__, not
        # as submodules, so that the state dict is the same before and after the first call.
        self._found: TileRenderer | None = None
        self._former: TileRenderer | None = None

    @property
    def renderer(self) -> TileRenderer:
        """The renderer that was given, or else that of the parent env."""
        renderer = self._lookup()
        if renderer is None:
            raise RuntimeError(
                "RenderTiles has no renderer, and no parent env with a tile_renderer(). "
                "Build it as RenderTiles(env.tile_renderer())."
            )
        return renderer

    def _lookup(self) -> TileRenderer | None:
        return self._given or self._found or self._ask_env() or self._former

    def _ask_env(self) -> TileRenderer | None:
        try:
            env = self.container
        except ValueError:  # TorchRL's answer when the container is a replay buffer.
            return None
        ask = getattr(env, "tile_renderer", None)
        if ask is None:
            return None
        answer = ask()  # A ParallelEnv or SerialEnv answers with a list.
        first, *others = answer if isinstance(answer, list) else [answer]
        if any(o.names != first.names or not o.sprites.equal(first.sprites) for o in others):
            raise ValueError(
                "The batch's envs have different sprites. Put a RenderTiles inside each env."
            )
        self.__dict__["_found"] = first
        return first

    def reset_parent(self) -> None:
        self.__dict__.update(_former=self._found or self._former, _found=None)
        super().reset_parent()

    def clone(self) -> RenderTiles:
        """Returns a copy that keeps this renderer for a buffer, but asks a new env for its own."""
        self._lookup()
        twin = super().clone()
        twin.reset_parent()
        return twin

    def _target(self, key: Key) -> Key:
        return (*key[:-1], "RGB")

    def _picture_shape(self, key: Key, value: Any) -> tuple[int, ...]:
        renderer = self.renderer
        check_layout(value.shape, value.dtype, renderer.tile_dtype)
        return picture_shape(value.shape, renderer.sprites.shape)

    def _draw(self, value: torch.Tensor) -> torch.Tensor:
        return self.renderer(value)


class ToImage(_PictureTransform):
    """Makes uint8 pictures `(..., height, width, 3)` ready for a network.

    In a replay buffer it converts on sampling, at the root and under "next".

    Args:
        in_keys: The pictures. By default, every key named "RGB", at any depth.
        out_keys: Where they go. By default, they are replaced.
        channels_first: Whether pictures become `(..., 3, height, width)`.
        dtype: `torch.uint8` or a floating dtype.
        scale: Whether to divide by 255. By default, floats are scaled.
    """

    _source = "RGB"
    _hint = "Name the pictures in in_keys; for tiles, use RenderTiles."

    def __init__(
        self,
        in_keys: Keys = None,
        out_keys: Keys = None,
        *,
        channels_first: bool = True,
        dtype: torch.dtype = torch.float32,
        scale: bool | None = None,
    ) -> None:
        super().__init__(in_keys, out_keys, channels_first, dtype, scale)

    def _target(self, key: Key) -> Key:
        return key

    def _picture_shape(self, key: Key, value: Any) -> tuple[int, ...]:
        if value.dtype != torch.uint8 or len(value.shape) < 3 or value.shape[-1] != 3:
            raise ValueError(
                f"ToImage expects uint8 pictures of shape (..., height, width, 3), but "
                f"{unravel_key(key)!r} is {value.dtype} {tuple(value.shape)}. "
                "If it was converted already, leave it out of in_keys."
            )
        return tuple(value.shape)

    def _draw(self, value: torch.Tensor) -> torch.Tensor:
        return value
