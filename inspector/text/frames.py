"""Which frames of a Python stack are the user's own."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias

from inspector.base.lazy_pattern import lazy_pattern
from inspector.ir.module import Frame

_INSTALLED = lazy_pattern(r"(?:^|/)(?:site-packages|dist-packages)/")
# By the folders inside each package, since a user's own project may well be called `flax` or lie under /home/jax.
_LIBRARY = lazy_pattern(
    r"(?:^|/)(?:"
    r"(?:jax|optax|haiku|chex|jaxopt|distrax|rlax|jmp|qwix|tokamax)/_src/(?!nets/)"
    r"|(?:diffrax|lineax|optimistix)/_"
    r"|jax/(?:experimental|example_libraries|nn|numpy|lax|scipy)/"
    r"|flax/(?:linen|nnx|core|training|experimental)/|flax/(?:struct|jax_utils|traverse_util)\.py"
    r"|optax/(?:losses|transforms|schedules|tree_utils|contrib|assignment|projections)/"
    r"|equinox/(?:nn/|internal/|_)|keras/src/(?!applications/)|einops/\w++\.py|jaxtyping/_|aqt/jax/"
    r"|transformer_engine/(?:jax|common)/|torch(?:_xla)?/(?:nn|autograd|optim|core|utils|_\w++)/"
    r"|tensorflow/python/|absl/app\.py|lib/python[0-9.]++t?/(?!site-packages|dist-packages)|<frozen "
    r")"
)

Stack: TypeAlias = tuple[Frame, ...]  # outermost first
Function: TypeAlias = tuple[str, str]  # a file, and a name in it

_LONGEST_RUN = 32
_OWN, _INSTALLED_PACKAGE, _KNOWN_LIBRARY = range(3)


@lru_cache(maxsize=4096)
def _remoteness(file: str) -> int:
    path = file.replace("\\", "/")
    if _LIBRARY.search(path):
        return _KNOWN_LIBRARY
    return _INSTALLED_PACKAGE if _INSTALLED.search(path) else _OWN


def is_library(frame: Frame) -> bool:
    return _remoteness(frame.file) == _KNOWN_LIBRARY


def is_users(frame: Frame) -> bool:
    return _remoteness(frame.file) == _OWN


def function_of(frame: Frame) -> Function:
    return frame.file, frame.function


def class_of(frame: Frame) -> str:
    """Returns the class of a method, or of a function inside a method. It is empty for any other function."""
    owners = [name for name in frame.function.split(".")[:-1] if name.lstrip("_")[:1].isupper()]
    return owners[-1] if owners else ""


def is_telling(frame: Frame) -> bool:
    """Returns whether a line says anything about the model. That of a library's layer does, and its `matmul` not."""
    return not is_library(frame) or bool(class_of(frame))


def extended(stack: Stack, frame: Frame) -> Stack:
    """Returns the stack with one more frame inside. A run that then stands twice in a row is kept once.

    JAX and XLA repeat the frames around a loop or a call each time that they inline it.
    """
    stack = (*stack, frame)
    if stack.index(frame) < len(stack) - 1:
        for length in range(1, len(stack) // 2 + 1):
            if stack[-1 - length] == frame and stack[-length:] == stack[-2 * length : -length]:
                return stack[:-length]
    return stack


def folded_runs(stack: Sequence[Frame]) -> list[tuple[Sequence[Frame], int]]:
    """The stack as runs of frames, each with how many times in a row it stands."""
    runs: list[tuple[Sequence[Frame], int]] = []
    at = 0
    while at < len(stack):
        best, best_times = stack[at : at + 1], 1
        for length in range(1, min(_LONGEST_RUN, (len(stack) - at) // 2) + 1):
            run = stack[at : at + length]
            times = 1
            while stack[at + times * length : at + (times + 1) * length] == run:
                times += 1
            if times > 1 and times * length > best_times * len(best):
                best, best_times = run, times
        runs.append((best, best_times))
        at += len(best) * best_times
    return runs
