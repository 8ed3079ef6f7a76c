"""Handling signals for a while."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int], None]) -> Iterator[None]:
    """A signal that is being ignored stays so. Outside the main thread, Python allows no handler."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    earlier = signal.signal(number, lambda received, frame: handler(received))
                    restore.callback(signal.signal, number, earlier)
        yield
