import gc
import json
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from inspector.cli.main import run

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
gc.set_threshold(400_000)  # the default spends a good part of the run in collections


def pytest_runtest_logfinish():
    """Frees what a test left behind. What survives is frozen, so that no later collection walks it again."""
    gc.collect(1)
    gc.freeze()


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def data(self):
        data = json.loads(self.out)
        assert data["schema"] == 1
        return data


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HLO_INSPECT_TRACEBACK", "1")
    return lambda *arguments: Outcome(run(list(map(str, arguments))), *capsys.readouterr())


@pytest.fixture
def saved(tmp_path):
    def save(content, name="module.hlo"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def drawn(cli):
    def draw(path, *flags):
        outcome = cli("graph", path, "-o", "out.dot", *flags)
        assert outcome.status == 0
        return Path("out.dot").read_text(), outcome.err

    return draw
