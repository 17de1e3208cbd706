"""What the social measures of rollouts and of `evaluate` share. It imports no torch."""

from __future__ import annotations

import numpy as np

MEASURES = ("collective_return", "equality", "sustainability", "peace")
ATTACKS = ("zap", "sanctioning", "tagHit", "prey_consumed", "predator_consumed")
"""The events whose target is under attack."""


def equality(returns: np.ndarray) -> float:
    """Returns 1 less the Gini index of the players' returns."""
    # Absolute values keep the index below 1 when some returns are negative.
    scale = 2 * len(returns) * np.abs(returns).sum()
    return float(1 - np.abs(returns[:, None] - returns).sum() / scale) if scale else 1.0
