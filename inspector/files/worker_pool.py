"""Work on many files, or on a few large modules, spread over the cores.

Workers are forked where that is safe, since they then start at once. Elsewhere they are new interpreters, started here
and not by `multiprocessing`: its `spawn` and `forkserver` run the user's script again, and fail under Textual, whose
`sys.stderr` has no descriptor.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from inspector.base.errors import HloError
from inspector.files.file_stamp import stamp_of

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Result = TypeVar("Result")
Subject = TypeVar("Subject")

_BYTES_WORTH_A_POOL = 1 << 20
_OWN_DESCRIPTORS = ("/dev/stdin", "/dev/fd/", "/proc/self/")  # which mean something else in a worker
_KILLED = "a worker process was killed, perhaps for lack of memory"
_START_WORKER = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


def _end_with(parent: int) -> None:
    """A worker stops quietly on Ctrl-C, and does not outlive a parent that has quit in the middle of the work."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _can_fork() -> bool:
    from multiprocessing import get_start_method

    is_allowed = get_start_method(allow_none=True) in (None, "fork")
    return is_allowed and sys.platform == "linux" and threading.active_count() == 1


def _map_in_forks(work: Callable[[str], Result], paths: Sequence[str], workers: int) -> Iterator[Result]:
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(workers, get_context("fork"), initializer=_end_with, initargs=(os.getpid(),)) as pool:
        try:
            yield from pool.map(work, paths, chunksize=max(1, len(paths) // (32 * workers)))
        except BrokenExecutor:
            raise HloError(_KILLED) from None
        finally:
            pool.shutdown(cancel_futures=True)


def _outcome(work: Callable[..., Result], *arguments: object) -> Result | Exception:
    try:
        return work(*arguments)
    except Exception as error:
        return error


def serve() -> None:
    """A new interpreter's whole life: it answers each request on standard input with a result or an exception."""
    import pickle

    _end_with(os.getppid())
    while True:  # until the parent kills it, or is gone
        pickle.dump(_outcome(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.buffer.flush()


def _map_in_interpreters(work: Callable[[str], Result], paths: Sequence[str], workers: int) -> Iterator[Result]:
    import pickle
    from concurrent.futures import ThreadPoolExecutor
    from queue import SimpleQueue
    from subprocess import DEVNULL, PIPE, Popen

    idle: SimpleQueue[Popen[bytes]] = SimpleQueue()

    def ask(path: str) -> Result:
        worker = idle.get()
        assert worker.stdin and worker.stdout
        try:
            pickle.dump((work, path), worker.stdin)
            worker.stdin.flush()
            answer: Result | Exception = pickle.load(worker.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise HloError(_KILLED) from None
        finally:
            idle.put(worker)
        if isinstance(answer, Exception):
            raise answer
        return answer

    command = [sys.executable, "-P", "-c", _START_WORKER, *sys.path]
    processes = [Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL) for _ in range(workers)]
    for process in processes:
        idle.put(process)
    threads = ThreadPoolExecutor(workers)
    try:
        yield from threads.map(ask, paths)
    finally:
        for process in processes:
            process.kill()
        threads.shutdown(cancel_futures=True)
        for process in processes:
            with suppress(OSError), process:  # closes its pipes, which may hold a request that it never read
                process.wait()


def map_files(work: Callable[[str], Result], paths: Sequence[str]) -> Iterator[Result]:
    """The result of `work` for each path, in order. `work` and its results must pickle."""
    workers = min(_cores(), len(paths))
    has_stream = any(path == "-" or path.startswith(_OWN_DESCRIPTORS) for path in paths)
    if workers < 2 or has_stream or sum(stamp[1] for stamp in map(stamp_of, paths) if stamp) < _BYTES_WORTH_A_POOL:
        yield from map(work, paths)
    elif _can_fork():
        yield from _map_in_forks(work, paths, workers)
    else:
        yield from _map_in_interpreters(work, paths, workers)


def _serve_subject(subject: object, connection: "Connection", parent: int) -> None:
    import pickle
    from concurrent.futures import ThreadPoolExecutor

    _end_with(parent)
    sender = ThreadPoolExecutor(1)  # so that the work goes on while the parent has yet to take an answer
    while True:  # until the parent kills it, or is gone
        work, arguments = connection.recv()
        sender.submit(connection.send_bytes, pickle.dumps(_outcome(work, subject, *arguments)))


class Worker(Generic[Subject]):
    """Works on one subject in a forked process, or else in this one when a result is first asked for."""

    def __init__(self, subject: Subject, is_worth_a_process: bool) -> None:
        self._subject = subject
        self._process = None
        self._started = 0
        self._answers: list[Any] = []
        if is_worth_a_process and _cores() > 1 and _can_fork():
            from multiprocessing import get_context

            forking = get_context("fork")
            self._connection, theirs = forking.Pipe()
            process = forking.Process(target=_serve_subject, args=(subject, theirs, os.getpid()), daemon=True)
            with theirs, suppress(OSError):  # the system may have no room for another process
                process.start()
                self._process = process

    def start(self, work: Callable[..., Result], *arguments: object) -> Callable[[], Result]:
        """Returns what gives `work(subject, *arguments)`, or raises its exception. All of them must pickle."""
        if self._process is None:
            return cache(partial(work, self._subject, *arguments))
        with suppress(OSError):  # asking for the result tells of it
            self._connection.send((work, arguments))
        self._started += 1
        return partial(self._answer, self._started - 1)

    def _answer(self, number: int) -> Any:
        try:
            while len(self._answers) <= number:
                self._answers.append(self._connection.recv())
        except (OSError, EOFError):
            raise HloError(_KILLED) from None
        if isinstance(self._answers[number], Exception):
            raise self._answers[number]
        return self._answers[number]

    def close(self) -> None:
        """Ends the process, with whatever it has not finished."""
        if self._process:
            self._process.kill()
            self._connection.close()
