import os
import subprocess
import sys

import pytest
from helpers import ROOT

# With no main guard, and a sys.stderr like Textual's.
SCRIPT = """
import io, multiprocessing, os, sys
sys.path.insert(0, {root!r})
from inspector.base.errors import HloError
from inspector.files.worker_pool import map_files
import work

class Capture(io.StringIO):
    def fileno(self):
        return -1

multiprocessing.set_start_method({method!r})
os.sched_getaffinity = lambda pid: {{0, 1}}
sys.stderr = Capture()
try:
    answers = list(map_files(work.{work}, ["a", "b", "c"]))
    print([path for path, _ in answers], os.getpid() in [pid for _, pid in answers])
except (HloError, ValueError) as error:
    print(error)
"""
WORK = """
import os, time

def answer(path):
    return path, os.getpid()

def fail(path):
    raise ValueError(f"no {path}")

def die(path):
    os._exit(1)

def linger(path):
    with open("alive", "w") as pipe:
        print(flush=True, file=pipe)
        time.sleep(1000)
"""


@pytest.fixture(params=["fork", "spawn", "forkserver"])
def start(request, tmp_path):
    def script(work):
        for name in "abc":
            (tmp_path / name).write_bytes(bytes(1 << 19))
        (tmp_path / "work.py").write_text(WORK)
        (tmp_path / "script.py").write_text(SCRIPT.format(root=str(ROOT), method=request.param, work=work))
        return subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, stdout=subprocess.PIPE, text=True)

    return script


@pytest.mark.parametrize(
    ("work", "printed"),
    [
        ("answer", "['a', 'b', 'c'] False\n"),
        ("fail", "no a\n"),
        ("die", "a worker process was killed, perhaps for lack of memory\n"),
    ],
)
def test_what_workers_do_comes_back(start, work, printed):
    assert start(work).communicate()[0] == printed


def test_workers_end_with_a_terminated_parent(start, tmp_path):
    os.mkfifo(tmp_path / "alive")
    with start("linger") as parent, open(tmp_path / "alive") as pipe:
        assert pipe.readline() + pipe.readline() == "\n\n"
        parent.terminate()
        assert pipe.read() == ""  # which comes only when both workers are gone


SUBJECT_SCRIPT = """
import os
from inspector.base.errors import HloError
from inspector.files.worker_pool import Worker
import work

os.sched_getaffinity = lambda pid: {0, 1}
for is_worth in (True, False):
    worker = Worker("a", is_worth)
    failure, long, answer = worker.start(work.fail), worker.start(str.ljust, 10**6), worker.start(work.answer)
    longer = worker.start(str.__add__, "b" * 10**6)  # sent while nobody reads the answers
    print(len(longer()), len(long()), answer()[1] == os.getpid())
    for result in (failure, *([worker.start(work.die)] if is_worth else [])):
        try:
            result()
        except (HloError, ValueError) as error:
            print(error)
    worker.close()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_a_worker_answers_in_any_order_as_this_process_would(tmp_path):
    (tmp_path / "work.py").write_text(WORK)
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", SUBJECT_SCRIPT]
    assert subprocess.check_output(command, cwd=tmp_path, env=environment, text=True, timeout=60).splitlines() == [
        "1000001 1000000 False",
        "no a",
        "a worker process was killed, perhaps for lack of memory",
        "1000001 1000000 True",
        "no a",
    ]
