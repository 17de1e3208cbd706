"""Puppeteers: what tells a puppet bot's network, in each frame, which goal to pursue."""

from __future__ import annotations

from torchrl_envs_ext.meltingpot.bots.catalogue import bot_configs
from torchrl_envs_ext.meltingpot.bots.observations import BotObservations
from torchrl_envs_ext.meltingpot.bots.puppeteers import recognition
from torchrl_envs_ext.meltingpot.bots.puppeteers.base import Puppeteer, frame_seed
from torchrl_envs_ext.meltingpot.bots.puppeteers.batched import BatchedPuppeteer
from torchrl_envs_ext.meltingpot.bots.puppeteers.one_by_one import OneByOnePuppeteer

__all__ = ["Puppeteer", "frame_seed", "is_batched", "join", "way_of"]


def is_batched(bot: str) -> bool:
    """Returns False for a bot whose puppeteer is a fork's own, or has been edited."""
    builder = bot_configs()[bot].puppeteer_builder
    return builder is None or recognition.difference(builder) is None


def way_of(bot: str) -> str | None:
    """Says how a stock bot's puppeteer runs, if it has one."""
    if (builder := bot_configs()[bot].puppeteer_builder) is None:
        return None
    difference = recognition.difference(builder)
    return f"its own class, one player at a time: {difference}" if difference else "batched"


def join(bot: str, observations: BotObservations) -> Puppeteer | None:
    """Returns a stock bot's puppeteer for one batch of games, if it has one."""
    if (builder := bot_configs()[bot].puppeteer_builder) is None:
        return None
    if recognition.difference(builder):
        return OneByOnePuppeteer(bot, builder, observations)
    return BatchedPuppeteer(bot, recognition.rule_of(builder), observations)
