"""Finding and fetching Melting Pot's source, and the cache that holds it."""

import concurrent.futures
import hashlib
import io
import os
import platform
import runpy
import subprocess
import sys
import tarfile
import time

import pytest
from paths import PROJECT

from torchrl_envs_ext import _cache
from torchrl_envs_ext.cli.main import main
from torchrl_envs_ext.meltingpot.stock import source

TOP = f"dm_meltingpot-{source.PINNED_VERSION}"
GAMES = {f"meltingpot/{name}": "" for name in ("__init__.py", *source._LANDMARKS)}
USER_IS_OFFLINE = _cache.offline()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHRL_ENVS_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("TORCHRL_ENVS_OFFLINE", raising=False)
    source.root.cache_clear()
    yield tmp_path / "cache"
    source.root.cache_clear()


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """A small archive that passes for the pinned one."""
    path = write_tar(tmp_path / "games.tar.gz", {f"{TOP}/{k}": v for k, v in GAMES.items()})
    monkeypatch.setattr(source, "SHA256", hashlib.sha256(path.read_bytes()).hexdigest())
    return path


def write_tar(path, files, kind=tarfile.REGTYPE):
    with tarfile.open(path, "w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.type, member.linkname = len(text), kind, "elsewhere"
            tar.addfile(member, io.BytesIO(text.encode()))
    return path


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def contents(cache):
    return [path.name for path in cache.iterdir() if path.suffix != ".lock"]


def test_an_installed_package_is_used_without_importing_it(tmp_path, monkeypatch, cache):
    files = {
        **GAMES,
        "meltingpot/__init__.py": "raise SystemExit('imported')",
        "dm_meltingpot-2.9.dist-info/METADATA": "Name: dm-meltingpot\nVersion: 2.9\n",
    }
    monkeypatch.syspath_prepend(write_files(tmp_path / "site", files))
    assert source.root() == tmp_path / "site"
    assert source.version() == "2.9"
    assert not cache.exists()


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("python/configs/substrates/__init__.py", "layout of Melting Pot 2.1"),
        ("lua/levels/mine/init.lua", "lacks configs/substrates"),
    ],
)
def test_stocks_games_never_stand_in_for_a_forks(tmp_path, monkeypatch, cache, file, words):
    files = {"meltingpot/__init__.py": "", f"meltingpot/{file}": ""}
    monkeypatch.syspath_prepend(write_files(tmp_path / "myfork", files))
    with pytest.raises(ImportError, match=f"myfork.*{words}"):
        source.root()


def test_a_package_without_lua_gives_way_to_the_cache(tmp_path, monkeypatch, archive, cache):
    monkeypatch.syspath_prepend(write_files(tmp_path / "site", {"meltingpot/__init__.py": ""}))
    source.fetch(archive)
    monkeypatch.setenv("TORCHRL_ENVS_OFFLINE", "1")
    assert source.root() == cache / TOP
    assert source.version() == "2.4.1"


@pytest.mark.skipif(USER_IS_OFFLINE, reason="downloads are forbidden")
def test_processes_that_start_at_once_download_once(cache):
    command = [sys.executable, "-m", "torchrl_envs_ext", "fetch"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    children = [subprocess.Popen(command, **pipes) for _ in range(3)]
    outputs, notices = zip(*(child.communicate() for child in children), strict=True)
    assert [child.returncode for child in children] == [0, 0, 0], notices
    assert set(outputs) == {f"Melting Pot 2.4.1 is in {cache / TOP}\n"}
    assert "".join(notices) == f"Downloading Melting Pot 2.4.1's source into {cache} (once).\n"
    assert contents(cache) == [TOP]
    assert (cache / TOP / "meltingpot/lua/levels/clean_up/components.lua").stat().st_size > 0


def test_a_wrong_download_is_refused_before_its_setup_runs(tmp_path, monkeypatch, cache):
    (index := tmp_path / "index").mkdir()
    setup = f"open({str(tmp_path / 'ran')!r}, 'w')"
    write_tar(index / f"{TOP}.tar.gz", {f"{TOP}/setup.py": setup})
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(index))
    with pytest.raises(_cache.FetchError, match=r"fetch --source.*DO NOT MATCH THE HASHES"):
        source.fetch()
    assert not (tmp_path / "ran").exists()
    assert contents(cache) == []


def test_a_local_archive_must_be_the_pinned_one(tmp_path, capsys):
    wrong = write_tar(tmp_path / "other.tar.gz", GAMES)
    assert main(["fetch", "--source", str(wrong)]) == 2
    assert f"not {source.SHA256}" in capsys.readouterr().err
    assert source.cached() is None


def test_offline_names_the_command_and_still_unpacks_a_local_archive(monkeypatch, archive, cache):
    monkeypatch.setenv("TORCHRL_ENVS_OFFLINE", "1")
    with pytest.raises(_cache.FetchError, match=r"TORCHRL_ENVS_OFFLINE.*torchrl-envs fetch"):
        source.fetch()
    assert main(["fetch", "--source", str(archive)]) == 0
    assert source.fetch() == cache / TOP


@pytest.mark.parametrize("value", ["", "0", "False", "no"])
def test_offline_can_be_switched_off(monkeypatch, value):
    monkeypatch.setenv("TORCHRL_ENVS_OFFLINE", value)
    assert not _cache.offline()


def test_a_damaged_copy_and_an_abandoned_one_are_replaced(archive, cache):
    lua = source.fetch(archive) / "meltingpot/lua/modules/api_factory.lua"
    lua.unlink()
    write_files(cache, {f".{TOP}.partial-killed/half": ""})
    assert source.cached() is None
    source.fetch(archive)
    assert lua.exists()
    assert contents(cache) == [TOP]


def test_a_folder_appears_whole_and_is_built_once(cache):
    builds = []

    def build(scratch):
        builds.append(write_files(scratch, {"file": "whole"}))
        time.sleep(0.1)  # Lets the other threads arrive.
        assert not (cache / "thing").exists()
        return scratch

    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        folders = list(threads.map(_cache.provide, ["thing"] * 4, [build] * 4))
    assert len(builds) == 1
    assert [(folder / "file").read_text() for folder in folders] == ["whole"] * 4


@pytest.mark.skipif(os.name != "posix", reason="needs a umask")
def test_other_users_of_a_shared_cache_can_read_it(archive):
    before = os.umask(0o022)
    try:
        folder = source.fetch(archive)
    finally:
        os.umask(before)
    assert all(path.stat().st_mode & 0o004 for path in (folder, *folder.rglob("*")))


def test_an_unwritable_cache_names_the_variable(archive, cache):
    cache.write_text("a file, and not a folder")
    with pytest.raises(_cache.FetchError, match="Set TORCHRL_ENVS_CACHE"):
        source.fetch(archive)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("../outside", tarfile.REGTYPE),
        ("inside/../../outside", tarfile.REGTYPE),
        ("..\\outside", tarfile.REGTYPE),
        ("{tmp}/outside", tarfile.REGTYPE),
        ("link", tarfile.SYMTYPE),
        ("link", tarfile.LNKTYPE),
        ("pipe", tarfile.FIFOTYPE),
    ],
)
def test_unpacking_refuses_all_but_plain_files_inside(tmp_path, name, kind):
    path = write_tar(tmp_path / "a.tar.gz", {name.format(tmp=tmp_path): ""}, kind)
    with pytest.raises(_cache.FetchError, match="Refusing"):
        _cache.unpack(path, tmp_path / "folder")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("kept", [0, 0.5])
def test_unpacking_refuses_a_cut_archive(tmp_path, kept):
    path = write_tar(tmp_path / "a.tar.gz", {"file": " ".join(map(str, range(30_000)))})
    whole = path.read_bytes()
    path.write_bytes(whole[: int(len(whole) * kept)])
    with pytest.raises(_cache.FetchError, match="not a whole tar archive"):
        _cache.unpack(path, tmp_path / "folder")


def pretend_platform(monkeypatch, **differences):
    supported = {
        "system": "Linux",
        "machine": "x86_64",
        "libc_ver": ("glibc", "2.35"),
        "mac_ver": ("15.0",),
        "python_version": "3.14.2",
        "python_implementation": "CPython",
    }
    for name, value in (supported | differences).items():
        monkeypatch.setattr(platform, name, lambda value=value: value)


def test_the_engine_loads():
    assert source.require_engine().Lab2d


@pytest.mark.parametrize(
    ("differences", "message"),
    [
        ({}, "pip install dmlab2d"),
        ({"system": "Darwin"}, "pip install dmlab2d"),
        ({"system": "Windows"}, "no wheel for Windows"),
        ({"system": "Darwin", "mac_ver": ("14.6.1",)}, "no wheel for macOS 14.6.1"),
        ({"libc_ver": ("glibc", "2.4")}, "no wheel for glibc 2.4"),
        ({"libc_ver": ("", "")}, "no wheel for Linux without glibc"),
        ({"machine": "ppc64le"}, "no wheel for Linux on ppc64le"),
        ({"python_version": "3.15.0"}, "no wheel for CPython 3.15.0"),
        ({"python_implementation": "PyPy"}, "no wheel for PyPy"),
    ],
)
def test_a_missing_engine_says_why(monkeypatch, differences, message):
    pretend_platform(monkeypatch, **differences)
    monkeypatch.setitem(sys.modules, "dmlab2d", None)
    with pytest.raises(ImportError, match=message):
        source.require_engine()


@pytest.mark.parametrize(("glibc", "required"), [("2.36", True), ("2.28", False)])
def test_the_engine_is_required_only_where_it_has_a_wheel(monkeypatch, glibc, required):
    pretend_platform(monkeypatch, libc_ver=("glibc", glibc))
    declared = {}
    monkeypatch.setattr("setuptools.setup", declared.update)
    runpy.run_path(str(PROJECT / "setup.py"))
    names = [line.split(">")[0] for line in declared["install_requires"]]
    assert "torchrl" in names
    assert ("dmlab2d" in names) == required
