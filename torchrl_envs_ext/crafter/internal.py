"""Names the arrays that a simulator fills for its env, and that users never see."""

SCENE = ("scene",)
"""What the pixels show, as `captions.encode` gives it."""
ATTEMPTS = ("attempts",)
"""How often each achievement was tried in this episode."""
LAST_ACTION = ("last_action",)
"""-1 after a reset."""
PICTURE = ("picture",)
"""The frame in colour, for the user's captioners."""
CHECKSUM = ("checksum",)
"""Of the world, to tell whether a loaded state led to the game that was saved."""

ALL = (SCENE, ATTEMPTS, LAST_ACTION, PICTURE, CHECKSUM)
