"""Fetching the bots' models, from a server on the loopback interface and from files."""

import http.server
import io
import shutil
import tarfile
import threading

import pytest
from scenario_policies import CRAMPED

from torchrl_envs_ext import MeltingpotScenarioEnv, _cache
from torchrl_envs_ext.cli.main import main
from torchrl_envs_ext.meltingpot.bots import models
from torchrl_envs_ext.meltingpot.bots.catalogue import bot_configs

CHEF, OTHER = f"{CRAMPED}__chef_0", f"{CRAMPED}__chef_1"


def stubs(folder, names, content=b"model"):
    for model in names:
        (folder / model).mkdir(parents=True)
        (folder / model / "saved_model.pb").write_bytes(content)
    return folder


def archive(names, extra=()):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as tar:
        for name in [*(f"assets/saved_models/{model}/saved_model.pb" for model in names), *extra]:
            info = tarfile.TarInfo(name)
            info.size = 5
            tar.addfile(info, io.BytesIO(b"model"))
    return data.getvalue()


@pytest.fixture
def server(cache, monkeypatch):
    class Handler(http.server.BaseHTTPRequestHandler):
        body, status, missing, requests = b"", 200, 0, 0

        def do_GET(self):
            Handler.requests += 1
            self.send_response(self.status)
            self.send_header("Content-Length", str(len(self.body) + self.missing))
            self.end_headers()
            self.wfile.write(self.body)

        def log_message(self, *args):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(models, "URL", f"http://127.0.0.1:{httpd.server_port}/base.tar.gz")
        yield Handler
        httpd.shutdown()


def test_a_missing_model_gives_the_command(cache):
    with pytest.raises(FileNotFoundError, match=r"chef_0.*`torchrl-envs fetch --bots`"):
        MeltingpotScenarioEnv(f"{CRAMPED}_0")


def test_downloads_once(server, tmp_path, capsys):
    models.fetch(stubs(tmp_path / "given", [models.model_of(CHEF)]))  # A part is not the whole.
    server.body = archive(models.all_models())
    assert main(["fetch", "--bots"]) == main(["fetch", "--bots"]) == 0
    out, err = capsys.readouterr()
    count = len(models.all_models())
    assert f"{count} of the {count}" in out and not err  # A log gets no progress bar.
    assert server.requests == 1
    assert all(map(models.locate, bot_configs()))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"status": 404}, "404"),
        ({"body": b"half", "missing": 4}, "4 of 8 bytes"),
        ({"body": b"<html>"}, "not a whole tar archive"),
        ({"body": archive([], ["notes.txt"])}, "holds no stock bot"),
        ({"body": archive([], ["../outside"])}, "Refusing"),
    ],
)
def test_a_bad_download_loses_nothing(server, tmp_path, capsys, fault, message):
    models.fetch(stubs(tmp_path / "given", [models.model_of(CHEF)]))
    for name, value in fault.items():
        setattr(server, name, value)
    assert main(["fetch", "--bots"]) == 2
    assert message in capsys.readouterr().err
    assert [
        p.name for p in _cache.cache_dir().rglob("*") if p.is_file() and p.suffix != ".lock"
    ] == ["saved_model.pb"]


def test_offline_takes_local_files_only(server, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv(_cache.OFFLINE_VARIABLE, "1")
    assert main(["fetch", "--bots"]) == main(["fetch", "--bots", str(tmp_path / "no")]) == 2
    assert "forbids downloads" in capsys.readouterr().err and not server.requests
    (tmp_path / "base.tgz").write_bytes(archive([models.model_of(CHEF)]))
    folder = stubs(tmp_path / "clone/meltingpot/assets/saved_models", [models.model_of(OTHER)])
    for given in ("base.tgz", "clone"):
        assert main(["fetch", "--bots", str(tmp_path / given)]) == 0
    assert models.models_in(folder) == {models.model_of(OTHER)}  # Copied, not moved.
    shutil.rmtree(folder)
    assert models.locate(CHEF) and models.locate(OTHER)
