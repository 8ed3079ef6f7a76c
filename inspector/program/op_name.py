"""What an `op_name` says: the scopes of the user's model, and the phase of training."""

import re
from collections.abc import Iterator
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple, TypeAlias

Scope: TypeAlias = tuple[str, ...]  # outermost first

_WRAPPED = re.compile(
    r"(jit|pjit|pmap|xla_pmap|named|jvp|transpose|vmap|remat|checkpoint|custom_[jv][vj]p)\((.*)\)", re.DOTALL
)
_JITS = ("jit", "pjit", "pmap", "xla_pmap")
_TENSORFLOW_BACKWARD = re.compile(r"gradients(?:_[0-9]++)?|gradient_tape")
_CONTROL = re.compile(
    r"while|scan|cond|body_pred|branch_[0-9]++_fun|closed_call|core_call|p?jit|shard_map|shmap_body|checkpoint|remat2?"
    r"|rematted_computation|custom_[jv][vj]p_call(?:_jaxpr)?|custom_lin|dynamic_(?:update_)?index_in_dim|"
    + _TENSORFLOW_BACKWARD.pattern
)
_BRACKET_OR_SEPARATOR = re.compile(r"[()\[\]{}/;:]")
_HOME = re.compile(r"/(?<![^/(]/)(?:home|Users)/[^/]++")  # a scope may be named after its file
_MAX_DEPTH = 64


class Phase(StrEnum):
    FORWARD = "forward"
    BACKWARD = "backward"
    RECOMPUTE = "recompute"
    OTHER = "other"  # the optimizer, hoisted constants, inference


class OpName(NamedTuple):
    scope: Scope
    phase: Phase
    operation: str  # an einsum's specification, or else the primitive


def _split(text: str, separator: str) -> list[str]:
    """At each separator outside brackets."""
    if separator not in text:
        return [text]
    pieces = []
    depth = start = 0
    for mark in _BRACKET_OR_SEPARATOR.finditer(text):
        if (letter := mark[0]) == separator:
            if not depth:
                pieces.append(text[start : mark.start()])
                start = mark.end()
        elif letter in "([{":
            depth += 1
        elif letter in ")]}" and depth:
            depth -= 1
    return [*pieces, text[start:]]


def _pieces(name: str) -> list[str]:
    """Of merged operations (`a;b`) and of combined collectives (`prefix/(a:b)`), those of the first."""
    pieces = _split(_split(name, ";")[0], "/")
    for _ in range(_MAX_DEPTH):
        if not (pieces[-1].startswith("(") and pieces[-1].endswith(")")):
            break
        pieces += _split(_split(pieces.pop()[1:-1], ":")[0], "/")
    return pieces


def _without_program(pieces: list[str]) -> list[str]:
    if pieces[0].partition("(")[0] not in _JITS or len(pieces) < 2:
        return pieces
    return pieces[2:] if pieces[1] == "jit(main)" else pieces[1:]


def _unwrapped(pieces: list[str], transforms: set[str]) -> Iterator[str]:
    """The pieces without the transforms around them, which are added to `transforms`."""
    waiting = pieces[::-1]
    while waiting:
        piece = waiting.pop()
        if piece.endswith(")") and (wrapped := _WRAPPED.fullmatch(piece)):
            transforms.add(wrapped[1])
            waiting += reversed(_split(wrapped[2], "/"))
        elif piece:
            yield piece


def _without_repeat(scope: list[str]) -> list[str]:
    """A checkpoint writes the scopes around it twice."""
    for length in range(len(scope) // 2, 0, -1):
        if scope[-length:] == scope[-2 * length : -length]:
            return scope[:-length]
    return scope


def _phase(transforms: set[str], words: list[str], primitive: str) -> Phase:
    if "rematted_computation" in words:
        return Phase.RECOMPUTE
    is_torch_backward = primitive.startswith("aten__") and "_backward" in primitive
    if "transpose" in transforms or is_torch_backward or any(map(_TENSORFLOW_BACKWARD.fullmatch, words)):
        return Phase.BACKWARD
    return Phase.FORWARD if "jvp" in transforms else Phase.OTHER


@lru_cache(maxsize=1 << 15)
def parse_op_name(name: str) -> OpName:
    pieces = _without_program(_pieces(_HOME.sub("", name)))
    # The name of a call ends in the function that it calls, and any other in a primitive.
    operation = pieces.pop().partition("[")[0] if pieces and not _WRAPPED.fullmatch(pieces[-1]) else ""
    primitive = operation
    transforms: set[str] = set()
    words = list(_unwrapped(pieces, transforms))
    scope: list[str] = []
    for previous, word in zip(["", *words], words):
        if word == "checkpoint" and "transpose" in transforms:
            scope = _without_repeat(scope)
        elif "->" in word:
            operation = word
        elif not _CONTROL.fullmatch(word.partition("[")[0]) and (previous, word) != ("while", "body"):
            scope.append(word)
    if primitive in ("remat", "remat2", "checkpoint") and "transpose" in transforms:  # the barrier at its start
        scope = _without_repeat(scope)
    return OpName(tuple(scope[:_MAX_DEPTH]), _phase(transforms, words, primitive), operation)
