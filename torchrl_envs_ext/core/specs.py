"""Turns a simulator's fields into TorchRL specs."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torchrl.data import (
    Bounded,
    Categorical,
    Composite,
    NonTensor,
    OneHot,
    TensorSpec,
    Unbounded,
)
from torchrl.data.tensor_specs import BoundedContinuous

from torchrl_envs_ext.protocol import Field, Key


@dataclasses.dataclass(frozen=True)
class Route:
    """Where a simulator's array, or some players' part of it, sits in a TensorDict."""

    source: Key
    key: Key
    players: tuple[int, ...] | None = None
    """Entries of the array's first axis; `key[0]` is then a group of players."""

    def element(self, field: Field) -> Field:
        """Returns the field of one player, or `field` if there are no players."""
        if self.players is None:
            return field
        return dataclasses.replace(field, shape=field.shape[1:])

    def lead(self, batch: Sequence[int]) -> tuple[int, ...]:
        return (*batch, len(self.players)) if self.players is not None else (*batch,)


class _KeepsClass(type(Bounded)):  # type: ignore[misc]
    """`Bounded`'s metaclass turns each instance into one of TorchRL's own classes."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        spec = super().__call__(*args, **kwargs)
        if spec.dtype.is_floating_point:
            spec.__class__ = cls
        return spec


class HalfOpen(BoundedContinuous, metaclass=_KeepsClass):
    """A `Bounded` of infinite width somewhere, whose samples are finite and not NaN."""

    def to(self, dest: Any) -> TensorSpec:
        spec = super().to(dest)
        if spec.dtype.is_floating_point:
            spec.__class__ = HalfOpen
        return spec

    def rand(self, shape: Any = None) -> torch.Tensor:
        low, high = self.space.low, self.space.high
        size = (*(shape or ()), *self.shape)
        normal = torch.randn(size, dtype=self.dtype, device=self.device)
        share = torch.rand_like(normal)
        between = low * (1 - share) + high * share  # high - low may overflow.
        above = torch.where(high.isfinite(), between, low + normal.abs())
        below = torch.where(high.isfinite(), high - normal.abs(), normal)
        return torch.where(low.isfinite(), above, below).clamp(low, high)


def torch_dtype(dtype: Any) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype


def field_spec(
    field: Field,
    lead: Sequence[int] = (),
    *,
    one_hot: bool = False,
    float_dtype: torch.dtype | None = None,
    device: Any = None,
) -> TensorSpec:
    """Returns a field's spec. Scalars get shape (1,), but for categoricals and text."""
    shape = torch.Size((*lead, *field.shape))
    if np.dtype(field.dtype).hasobject:
        return NonTensor(shape=shape, device=device, example_data="")
    dtype = torch_dtype(field.dtype)
    if field.choices is not None:
        if one_hot:
            return OneHot(field.choices, (*shape, field.choices), device, torch.int64)
        return Categorical(field.choices, shape, device, dtype)
    if float_dtype is not None and dtype.is_floating_point:
        dtype = float_dtype
    if not field.shape:
        shape = torch.Size((*lead, 1))
    if field.low is None:
        return Unbounded(shape=shape, dtype=dtype, device=device)
    low, high = (
        torch.from_numpy(np.array(bound, field.dtype)).to(dtype).expand(shape).clone()
        for bound in (field.low, field.high)
    )
    finite = not dtype.is_floating_point or bool((high - low).isfinite().all())
    kind = Bounded if finite else HalfOpen
    return kind(low=low, high=high, shape=shape, dtype=dtype, device=device)


def composite_spec(
    fields: Mapping[Key, Field], routes: Iterable[Route], batch: Sequence[int], **options: Any
) -> Composite:
    """Nests the specs of `routes`; `options` are those of `field_spec`."""
    device = options.get("device")
    root = Composite(shape=batch, device=device)
    for route in routes:
        lead = route.lead(batch)
        node = root
        for name in route.key[:-1]:
            if name not in node.keys():  # noqa: SIM118
                node[name] = Composite(shape=lead, device=device)
            node = node[name]
        node[route.key[-1]] = field_spec(route.element(fields[route.source]), lead, **options)
    return root
