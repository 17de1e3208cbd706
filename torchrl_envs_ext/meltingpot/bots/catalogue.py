"""The stock bots, by name. Nothing here loads a model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from torchrl_envs_ext.meltingpot.catalogue import stock

NOOP_BOT = "noop_bot"


def bot_configs() -> Mapping[str, Any]:
    """Returns the stock bots that have a saved model: all but `NOOP_BOT`."""
    return stock().load("configs.bots").BOT_CONFIGS
