"""The members of a run, and the places that each may be drawn into."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from torchrl_envs_ext.training.settings import TrainingSettings


class Roster:
    """The members that learn come first. Each of the pool's slots then has a past copy of all.

    Args:
        places: For each variant, the role of each player.
        is_focal: Which places learn. The others are drawn from the pool.

    Attributes:
        names: Those of the members that learn.
        roles: What each of those plays; None for all.
        focal: The indices of the places that learn; None if all do.
    """

    def __init__(
        self, places: Sequence[Sequence[str]], is_focal: Sequence[bool], settings: TrainingSettings
    ) -> None:
        self.places, self.is_focal = places, is_focal
        focal = [place for place, flag in enumerate(is_focal) if flag]
        self.focal = None if all(is_focal) else focal
        self.slots = 0 if all(is_focal) else settings.pool_size
        numbers = range(settings.population)
        known = sorted({roles[place] for roles in places for place in focal})
        teams: list[tuple[str, int, tuple[str, ...] | None]]
        if settings.sharing == "none":  # A population deals its places to its members in turn.
            teams = [
                (f"player_{place}", n, tuple(sorted({roles[place] for roles in places})))
                for n in numbers
                for place in focal
            ]
        elif settings.sharing == "roles" and len({r for roles in places for r in roles}) > 1:
            teams = [(role, n, (role,)) for role in known for n in numbers]
        else:
            teams = [("member", n, None) for n in numbers]
        self.names = [f"{team}_{n}" if len(numbers) > 1 else team for team, n, _ in teams]
        self.roles = [roles for *_, roles in teams]

        def learners(place: int, role: str) -> list[int]:
            if settings.sharing == "none" and is_focal[place]:
                return [i for i, (team, *_) in enumerate(teams) if team == f"player_{place}"]
            if fitting := [i for i, own in enumerate(self.roles) if own is None or role in own]:
                return fitting
            raise ValueError(
                f"No focal place has the role {role!r}, so no past policy can play it. Make one "
                'focal, or pass sharing="all".'
            )

        self._learners = [[learners(*each) for each in enumerate(roles)] for roles in places]

    def choices(self, filled: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns each variant's places' members, padded, and their counts.

        Args:
            filled: How many of the pool's slots are in use.
        """
        past = [len(self.names) * slot for slot in range(1, filled + 1)]
        lists = [
            [first + index for first in ([0] if flag else past) for index in own]
            for variant in self._learners
            for own, flag in zip(variant, self.is_focal, strict=True)
        ]
        members = torch.nn.utils.rnn.pad_sequence([*map(torch.tensor, lists)], batch_first=True)
        shape = len(self.places), len(self.is_focal)
        return members.unflatten(0, shape), torch.tensor([*map(len, lists)]).view(shape)
