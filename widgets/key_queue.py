"""Keeps keys in order: each has had its whole effect before the next is taken, however fast they come."""

from collections import deque
from collections.abc import Collection

from textual import events
from textual.message import Message

from widgets.workers import Background

Typed = events.Key | events.Paste


class KeyDone(Message):
    """Posted after a key, so that it arrives behind every message that the key caused."""


def _is_interrupt(event: Typed) -> bool:
    return isinstance(event, events.Key) and event.key == "ctrl+c"


class KeyQueue:
    def __init__(self, background: Background) -> None:
        self._background = background
        self._waiting = deque[Typed]()
        self._is_key_in_progress = False

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def has_interrupt(self) -> bool:
        return any(map(_is_interrupt, self._waiting))

    def add(self, event: Typed) -> None:
        self._waiting.append(event)

    def add_first(self, event: Typed) -> None:
        self._waiting.appendleft(event)

    def take(self) -> Typed | None:
        """Returns the next key if its turn has come. No other follows until `key_done`."""
        if self._is_key_in_progress or not self._waiting:
            return None
        if self._background.holds_keys:
            if not self.has_interrupt:
                return None
            while not _is_interrupt(self._waiting[0]):  # ^C waits for no job, and drops the keys that do
                self._waiting.popleft()
        self._is_key_in_progress = True
        return self._waiting.popleft()

    def take_run(self, keys: Collection[str]) -> list[str]:
        """Returns and removes those at the front that are among `keys`, for a command that does them all at once."""
        run = []
        while self._waiting and isinstance(event := self._waiting[0], events.Key) and event.key in keys:
            run.append(event.key)
            self._waiting.popleft()
        return run

    def key_done(self) -> None:
        self._is_key_in_progress = False
