"""`curiosity=` and `share_on_collapse=`: what a run pays beside the game's rewards."""

from __future__ import annotations

from typing import Any

from tensordict import TensorDictBase

from torchrl_envs_ext.training.history import PlayerHistory
from torchrl_envs_ext.training.peers import Peers
from torchrl_envs_ext.training.settings import TrainingSettings

_STEPS_REMEMBERED = 1000  # About an episode, so that its rich and poor parts even out.
_COLLAPSED = 0.2  # Of the best earnings so far.


class Incentives:
    """One for each process. They see a collapse at the same batch.

    Attributes:
        earnings: The players' "recent" positive rewards a step, their "best" so far, and the
            frames at which they "collapsed", or None.
    """

    def __init__(self, settings: TrainingSettings, history: PlayerHistory, peers: Peers) -> None:
        if settings.curiosity and not history.deeds:
            raise ValueError("curiosity pays for events, and this game has none. Leave it out.")
        self._settings, self._history, self._peers = settings, history, peers
        self.earnings: dict[str, Any] = {"recent": 0.0, "best": 0.0, "collapsed": None}

    def pay(self, batch: TensorDictBase, frames: int) -> None:
        """Changes the "reward" of a batch that comes after so many frames."""
        settings, reward = self._settings, batch["reward"]
        if settings.share_on_collapse and self.earnings["collapsed"] is None:
            self._watch(batch, frames)
        if (collapsed := self.earnings["collapsed"]) is not None:
            reward = reward.lerp(reward.mean(-1, keepdim=True), settings.share_on_collapse)
            frames -= collapsed  # They have to find again what paid.
        if weight := settings.curiosity * max(1 - frames / settings.curiosity_frames, 0):
            reward = reward + weight * self._history.novelty(batch)
        batch.set("reward", reward)

    def _watch(self, batch: TensorDictBase, frames: int) -> None:
        """Losses are left out, or the earnings of a zero-sum game would be noise around 0."""
        own, earnings = batch["raw_reward"].clamp_min(0).mean(), self.earnings
        now = self._peers.total(own[None]).item() / self._peers.size
        rate = min(self._settings.steps / _STEPS_REMEMBERED, 1)
        earnings["recent"] += rate * (now - earnings["recent"])
        earnings["best"] = max(earnings["best"], earnings["recent"])
        if earnings["recent"] < _COLLAPSED * earnings["best"]:
            earnings["collapsed"] = frames
