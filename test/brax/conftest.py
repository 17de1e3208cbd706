import pytest


@pytest.fixture(autouse=True)
def _register(monkeypatch):
    from brax import envs
    from brax_envs import Fuse, Tank

    monkeypatch.setitem(envs._envs, "fuse", Fuse)
    monkeypatch.setitem(envs._envs, "tank", Tank)
