"""Translates dm_env specs into TorchRL's."""

from __future__ import annotations

from typing import Any

from dm_env import specs
from torchrl.data import Composite, TensorSpec

from torchrl_envs_ext import _checks
from torchrl_envs_ext.core.specs import field_spec
from torchrl_envs_ext.dm_env import fields


def to_torchrl_spec(spec: Any, *, categorical: bool = True, device: Any = None) -> TensorSpec:
    """Returns the TorchRL spec of a dm_env spec, or of any nesting of them.

    Mappings keep their keys, named tuples use their field names, and other tuples
    and lists use "0", "1", and so on. Scalars get shape (1,), but for a
    `Categorical` and text, whose shape is (). A name that TorchRL cannot hold, such
    as "shape", gets a "_" after it.

    Args:
        spec: An `Array`, `BoundedArray`, `DiscreteArray` or `StringArray`, or a nesting.
        categorical: Whether a `DiscreteArray` gives a `Categorical`, or a `OneHot`.
        device: The device of the result.
    """
    categorical = _checks.flag("categorical", categorical)
    if isinstance(spec, specs.Array):
        return field_spec(fields.to_field(spec), one_hot=not categorical, device=device)
    entries = {
        name: to_torchrl_spec(child, categorical=categorical, device=device)
        for name, _, child in fields.children(spec)
    }
    return Composite(entries, device=device)
