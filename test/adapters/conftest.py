import pytest


@pytest.fixture
def shut():
    """Like `closing`, for envs whose `close` takes no argument."""
    envs = []
    yield lambda env: envs.append(env) or env
    for env in envs:
        env.close()
