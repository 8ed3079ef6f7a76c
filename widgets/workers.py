"""Work that must not hold up a key. Each lane runs one job at a time, and only its newest is kept."""

import gc
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from textual.message import Message
from textual.message_pump import MessagePump

from inspector.ir.errors import HloError

Result = TypeVar("Result")

_SECONDS_OF_A_LARGE_JOB = 0.2


@dataclass
class Job:
    lane: str
    work: Callable[[], Any]
    done: Callable[[Any], None]
    failed: Callable[[str], None]
    holds_keys: bool  # it carries out a key, so that later keys have to wait for it


@dataclass
class Finished(Message):
    job: Job
    result: Any = None
    failure: str = ""


class Background:
    def __init__(self, owner: MessagePump) -> None:
        self._owner = owner
        self._newest: dict[str, Job] = {}
        self._running: set[str] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    @property
    def holds_keys(self) -> bool:
        return any(job.holds_keys for job in self._newest.values())

    def run(
        self,
        lane: str,
        work: Callable[[], Result],
        done: Callable[[Result], None],
        failed: Callable[[str], None],
        holds_keys: bool = False,
    ) -> None:
        self._newest[lane] = Job(lane, work, done, failed, holds_keys)
        if lane not in self._running:
            self._start(self._newest[lane])

    def cancel(self, lane: str) -> None:
        self._newest.pop(lane, None)

    def _start(self, job: Job) -> None:
        self._running.add(job.lane)
        gc.disable()  # a collection stops every thread for as long as it takes to walk the module
        threading.Thread(target=self._do, args=(job,), daemon=True).start()  # a daemon, so that quitting never waits

    def _do(self, job: Job) -> None:
        started = time.monotonic()
        try:
            finished = Finished(job, job.work())
        except HloError as error:
            finished = Finished(job, failure=str(error))
        except Exception as error:  # it shows where the result would have, and the app goes on
            finished = Finished(job, failure=f"internal error: {type(error).__name__}: {error}")
        if time.monotonic() - started > _SECONDS_OF_A_LARGE_JOB:
            gc.freeze()
        self._owner.post_message(finished)

    def deliver(self, finished: Finished) -> None:
        job, newest = finished.job, self._newest.get(finished.job.lane)
        self._running.discard(job.lane)
        if newest is job:
            del self._newest[job.lane]
            job.failed(finished.failure) if finished.failure else job.done(finished.result)
        elif newest:
            self._start(newest)
        if not self._running:
            gc.enable()
