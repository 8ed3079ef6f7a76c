"""Every use of the garbage collector. The IR has millions of objects and no cycles, so collecting only costs time."""

import gc
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Result = TypeVar("Result")

_SECONDS_OF_A_LARGE_JOB = 0.2
_OBJECTS_OF_SEVERAL_FRAMES = 20_000  # at the usual threshold, each frame has many collections


class _UiRun:
    def __init__(self) -> None:
        self.pauses: set[object] = set()  # of its jobs that are running
        self.has_ended = False


class _Collector:
    """The collector is one switch for all threads: off while any pause lasts, and then as it was before the first."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.ui: _UiRun | None = None
        self._pauses: set[object] = set()
        self._resumes_enabled = False

    def pause(self) -> object:
        """Returns what to give to `resume`."""
        with self.lock:
            if not self._pauses:
                self._resumes_enabled = gc.isenabled()
            pause = object()
            self._pauses.add(pause)
            gc.disable()
            return pause

    def resume(self, pause: object) -> None:
        """Does nothing for a pause that has already ended."""
        with self.lock:
            if pause in self._pauses:
                self._pauses.remove(pause)
                if not self._pauses and self._resumes_enabled:
                    gc.enable()

    def set_enabled(self, is_enabled: bool) -> bool:
        """Returns the earlier setting. The new one takes effect once no pause lasts."""
        with self.lock:
            pause = self.pause()
            was_enabled = self._resumes_enabled
            self._resumes_enabled = is_enabled
            self.resume(pause)
            return was_enabled

    def renew_lock(self) -> None:
        self.lock = threading.RLock()


class _ThisThread(threading.local):
    is_in_ui_job = False


_collector = _Collector()
_this_thread = _ThisThread()
_not_yet_freed: list[object] = []
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_collector.renew_lock)  # the thread that holds it may not be in the child


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses may nest, and may overlap across threads."""
    if _this_thread.is_in_ui_job:  # the job's own pause covers it, and that one ends with the UI
        yield
        return
    pause = _collector.pause()
    try:
        yield
    finally:
        _collector.resume(pause)


@contextmanager
def collector_off_until_exit() -> Iterator[None]:
    """For a process of our own. Freezing spares it the last collection too, which Python makes at exit."""
    _collector.set_enabled(False)
    try:
        yield
    finally:
        gc.freeze()


def free_late(garbage: object) -> None:
    """Keeps it until the next call. Freeing a large module takes long, and an exit frees all at once."""
    _not_yet_freed[:] = [garbage]


def collect_between_runs() -> None:
    """For a process that lives on with the collector off."""
    gc.collect()


def collect_newest() -> None:
    """For work that makes and drops one program after another, since a program does have cycles."""
    gc.collect(0)


@contextmanager
def collector_for_ui() -> Iterator[None]:
    """On between jobs, since widgets do make cycles. Afterwards it is as it was, even if a job is still running."""
    run = _UiRun()
    threshold = gc.get_threshold()
    gc.freeze()  # all that has been imported, which the first collection would walk before the first frame
    gc.set_threshold(_OBJECTS_OF_SEVERAL_FRAMES, 1, 1)
    was_enabled = _collector.set_enabled(True)
    _collector.ui = run
    try:
        yield
    finally:
        with _collector.lock:
            _collector.ui = None
            run.has_ended = True
            _collector.set_enabled(was_enabled)
            for pause in run.pauses:
                _collector.resume(pause)
            gc.set_threshold(*threshold)
            gc.unfreeze()


def as_ui_job(work: Callable[[], Result]) -> Callable[[], Result]:
    """Returns `work` for another thread to run with the collector paused, which it is from this call on.

    A collection stops every thread while it walks the module, so what a large job made is also frozen.
    """
    with _collector.lock:
        run = _collector.ui
        pause = _collector.pause()
        if run:
            run.pauses.add(pause)

    def job() -> Result:
        started = time.monotonic()
        _this_thread.is_in_ui_job = True
        try:
            return work()
        finally:
            _this_thread.is_in_ui_job = False
            with _collector.lock:
                if run and not run.has_ended:
                    run.pauses.remove(pause)
                    if time.monotonic() - started > _SECONDS_OF_A_LARGE_JOB:
                        gc.freeze()
                _collector.resume(pause)

    return job
