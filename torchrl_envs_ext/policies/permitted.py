"""What the evaluation protocol lets a focal player see."""

PERMITTED_OBSERVATIONS = frozenset(
    "COLLECTIVE_REWARD HUNGER INVENTORY MY_OFFER OFFERS READY_TO_SHOOT RGB STAMINA VOTING".split()  # noqa: SIM905
)
