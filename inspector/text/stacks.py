"""The Python stack that each frame id stands for, without the frames that inlining has added.

An inlined operation has the stack of its call, and then the stack at which the callee was traced. For a function's
first call that is the same run of frames again. JAX traces a function only once, so at any other call it is stale.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from inspector.ir.module import Frame
from inspector.text.frames import Stack, extended, function_of, is_library

_MAX_DEPTH = 256


class Chain(NamedTuple):
    frames: Stack = ()
    ids: tuple[int, ...] = ()  # of each frame


def _holds(stack: Stack, run: Stack) -> bool:
    return any(stack[at : at + len(run)] == run for at, frame in enumerate(stack) if frame == run[0])


class Stacks:
    def __init__(self, table: Sequence[tuple[Frame | None, int]]) -> None:
        self._table = table
        self._written: dict[int, Chain] = {0: Chain()}
        self._chains: dict[int, Chain] = {}
        self._doubled: set[Stack] = set()

    def _without_repeats(self, frame_id: int) -> Chain:
        waiting: dict[int, Frame] = {}
        while frame_id > 0 and frame_id not in self._written:
            frame, caller = self._table[frame_id - 1] if frame_id <= len(self._table) else (None, 0)
            if frame is None or frame_id in waiting:
                return Chain()
            waiting[frame_id] = frame
            frame_id = caller
        chain = self._written[max(frame_id, 0)]
        for number, frame in reversed(waiting.items()):
            outer = chain.frames[-_MAX_DEPTH:]
            frames = extended(outer, frame)
            if len(frames) <= len(outer):
                self._doubled.add((*outer[len(frames) :], frame))
            chain = self._written[number] = Chain(frames, (*chain.ids[-_MAX_DEPTH:], number)[: len(frames)])
        return chain

    @cached_property
    def _first_calls(self) -> dict[Frame, list[Stack]]:
        """The runs that lead to where a function was traced, by their outermost frame and shortest first."""
        for number in range(1, len(self._table) + 1):
            self._without_repeats(number)
        found = defaultdict(list)
        for run in sorted(self._doubled, key=len):
            found[run[0]].append(run)
        return found

    def _stale_length(self, outer: Stack, rest: Stack) -> int:
        """Returns how many frames at the start of `rest` are stale. A run that `outer` has is a loop around both."""
        if is_library(rest[0]) or function_of(rest[0]) not in map(function_of, outer):
            return 0
        runs = (run for run in self._first_calls.get(rest[0], ()) if rest[: len(run)] == run)
        return next((len(run) for run in runs if not _holds(outer, run)), 0)

    def chain(self, frame_id: int) -> Chain:
        """Returns the frames, outermost first. There are none if the table does not lead to an outermost frame."""
        if frame_id not in self._chains:
            frames, ids = self._without_repeats(frame_id)
            at = 1 if len(set(map(function_of, frames))) < len(frames) else len(frames)
            while at < len(frames):
                if length := self._stale_length(frames[:at], frames[at:]):
                    frames, ids = frames[:at] + frames[at + length :], ids[:at] + ids[at + length :]
                else:
                    at += 1
            self._chains[frame_id] = Chain(frames, ids)
        return self._chains[frame_id]
