"""Work that must not hold up a key. Each lane runs one job at a time, and only its newest is kept."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from inspect import isawaitable
from typing import Any, TypeVar

from textual.message import Message
from textual.message_pump import MessagePump

from inspector.base.errors import HloError
from inspector.base.gc_policy import as_ui_job

Result = TypeVar("Result")

_SECONDS_FOR_DELIVERY = 0.05
# These share their analyses of the whole module. Side by side they would each do that work, and slow the keys.
_TAKING_TURNS = ("outline", "whole", "gutter", "tips")  # by a lane's first word, with the most urgent first


def _turn_of(lane: str) -> int | None:
    kind = lane.partition(" ")[0]
    return _TAKING_TURNS.index(kind) if kind in _TAKING_TURNS else None


async def completed(result: object) -> None:
    """Waits for a callback that is asynchronous. It opens a dialog, which has to be up before the next key."""
    if isawaitable(result):
        await result


@dataclass
class Job:
    lane: str
    work: Callable[[], Any]
    done: Callable[[Any], object]
    failed: Callable[[str], None]
    holds_keys: bool  # it carries out a key, so that later keys have to wait for it
    is_delivered: threading.Event = field(default_factory=threading.Event)


@dataclass
class Finished(Message):
    job: Job
    result: Any = None
    failure: str = ""


class Background:
    def __init__(self, owner: MessagePump) -> None:
        self._owner = owner
        self._newest: dict[str, Job] = {}
        self._busy_lanes: set[str] = set()
        self._are_turns_held = False
        self._are_panes_held = False

    @property
    def is_busy(self) -> bool:
        return bool(self._busy_lanes or self._newest)

    @property
    def holds_keys(self) -> bool:
        return any(job.holds_keys for job in self._newest.values())

    def is_running(self, lane: str) -> bool:
        return lane in self._newest

    def run(
        self,
        lane: str,
        work: Callable[[], Result],
        done: Callable[[Result], object],
        failed: Callable[[str], None],
        holds_keys: bool = False,
    ) -> None:
        self._newest[lane] = Job(lane=lane, work=work, done=done, failed=failed, holds_keys=holds_keys)
        self._start_waiting()

    def cancel(self, lane: str) -> None:
        self._newest.pop(lane, None)

    def hold_turns(self, are_held: bool) -> None:
        """Keeps the lanes that take turns from starting, or lets them again."""
        self._are_turns_held = are_held
        self._start_waiting()

    def hold_panes(self, are_held: bool) -> None:
        """Keeps the panes' jobs from starting, so that they do not slow the frame that answers a key."""
        self._are_panes_held = are_held
        self._start_waiting()

    def _start_waiting(self) -> None:
        for lane, job in self._newest.items():
            is_held = self._are_panes_held and lane.startswith("pane ")
            if lane not in self._busy_lanes and _turn_of(lane) is None and not is_held:
                self._start(job)
        if not self._are_turns_held and all(_turn_of(lane) is None for lane in self._busy_lanes):
            if waiting := [(turn, lane) for lane in self._newest if (turn := _turn_of(lane)) is not None]:
                self._start(self._newest[min(waiting)[1]])

    def _start(self, job: Job) -> None:
        self._busy_lanes.add(job.lane)
        # A daemon, so that quitting never waits.
        threading.Thread(target=as_ui_job(partial(self._run_in_thread, job)), daemon=True).start()

    def _run_in_thread(self, job: Job) -> None:
        try:
            finished = Finished(job, job.work())
        except HloError as error:
            finished = Finished(job, failure=str(error))
        except Exception as error:  # it shows where the result would have, and the app goes on
            finished = Finished(job, failure=f"internal error: {type(error).__name__}: {error}")
        if self._owner.post_message(finished):
            job.is_delivered.wait(_SECONDS_FOR_DELIVERY)  # or the collector would walk the result before it is shown

    async def deliver(self, finished: Finished) -> None:
        """Hands the result to its callback, unless a newer job has replaced it, and starts what was waiting."""
        job = finished.job
        newest = self._newest.get(job.lane)
        self._busy_lanes.discard(job.lane)
        if newest is job:
            del self._newest[job.lane]
            if finished.failure:
                job.failed(finished.failure)
            else:
                await completed(job.done(finished.result))
        self._start_waiting()
        job.is_delivered.set()
