"""Output files, which are written whole or not at all."""

import os
import shutil
from pathlib import Path

from inspector.ir.errors import HloError


def write_whole(path: str, data: bytes, keep: str = "") -> None:
    """Raises `HloError`, and leaves whatever was at `path` as it was.

    `keep` is an input, which must not be replaced.
    """
    target = Path(path)
    try:
        if os.path.isfile(keep) and target.exists() and target.samefile(keep):
            raise HloError(f"cannot write {path}: it is the input")
        if target.exists() and not target.is_file():  # such as /dev/stdout, which cannot be replaced
            target.write_bytes(data)
            return
        target = target.resolve()
        if target.exists() and not os.access(target, os.W_OK):
            raise HloError(f"cannot write {path}: it is read-only")
        draft = target.with_name(f".hlo-inspect.{os.getpid()}.tmp")
        try:
            draft.write_bytes(data)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise HloError(f"cannot write {path}: {error.strerror or error}") from None
