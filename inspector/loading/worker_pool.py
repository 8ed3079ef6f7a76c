"""Work on many files, spread over the cores."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from inspector.ir.errors import HloError
from inspector.loading.file_stamp import stamp_of

Result = TypeVar("Result")

_BYTES_WORTH_A_POOL = 1 << 20


def _end_with_parent() -> None:
    """A worker stops quietly on Ctrl-C, and does not outlive a parent that has quit in the middle of the work."""

    def watch() -> None:
        while os.getppid() == started_by:
            time.sleep(0.5)
        os._exit(1)

    started_by = os.getppid()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()


def map_files(work: Callable[[str], Result], paths: Sequence[str]) -> Iterator[Result]:
    """The result of `work` for each path, in order. `work` and its results must pickle."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(cores, len(paths))
    if workers < 2 or "-" in paths or sum(stamp[1] for stamp in map(stamp_of, paths) if stamp) < _BYTES_WORTH_A_POOL:
        yield from map(work, paths)
        return
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    with ProcessPoolExecutor(workers, initializer=_end_with_parent) as pool:
        try:
            yield from pool.map(work, paths, chunksize=max(1, len(paths) // (32 * workers)))
        except BrokenExecutor:
            raise HloError("a worker process was killed, perhaps for lack of memory") from None
        finally:
            pool.shutdown(cancel_futures=True)
