"""When an env may take shorter ways than TorchRL's, with the same results."""

from __future__ import annotations

import functools

import torch
from tensordict import TensorDictBase
from torchrl.envs import EnvBase

_BYPASSED = frozenset(
    "step reset maybe_reset any_done _step _reset _step_and_maybe_reset _post_step_mdp_hooks "  # noqa: SIM905
    "_compiled_step_and_maybe_reset _rollout_nonstop _rollout_stop_early".split()
)


def are_safe(env: EnvBase, base: type) -> bool:
    """Tells whether nothing below `base` overrides a method that the shortcuts pass by.

    They count on its `_step` and `_reset`: in a reset, the other rows show what they did before.
    """
    kind: type = type(env)
    overridden = _overrides(kind, base) or not _BYPASSED.isdisjoint(vars(env))
    return not (overridden or env.run_type_checks)


@functools.cache
def _overrides(kind: type, base: type) -> bool:
    below = kind.__mro__[: kind.__mro__.index(base)]
    return any(not _BYPASSED.isdisjoint(vars(each)) for each in below)


def blank_rows(data: TensorDictBase, fresh: TensorDictBase, rows: torch.Tensor) -> None:
    """Zeroes some rows of the entries that a reset does not give, as TorchRL does."""
    for key in {*data.keys(True, True)} - {*fresh.keys(True, True)}:
        value = data.get(key)
        where = rows.to(value.device).view(-1, *[1] * (value.ndim - 1))
        data.set(key, value.masked_fill(where, 0))
