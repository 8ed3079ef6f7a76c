"""Names for the parts of a model that opens no scopes, from the classes and functions in its Python stacks."""

from collections.abc import Sequence
from functools import reduce
from itertools import takewhile

from inspector.base.lazy_pattern import lazy_pattern
from inspector.ir.module import Frame, Instruction, Module
from inspector.program.alike_names import shared_start
from inspector.program.op_name import Scope
from inspector.text.frames import Function, Stack, class_of, extended, function_of, is_library, is_users
from inspector.text.metadata import metadata_of
from inspector.text.model_lines import model_lines

_CALLS = ("__call__", "call", "forward")
_OPTIMIZER = lazy_pattern(r"(?:^|/)optax/(?!losses/|_src/loss)")
_LAYERS = lazy_pattern(r"/(?:nn|layers|linen)/")
# Containers say nothing, and a single matmul is better told by its weight.
_PLAIN_LAYER = lazy_pattern(r"Layer|Module|Sequential|Lambda|(?:Linear|Dense|Einsum|Conv)\w*+")
_NUMBERED_LAYER = lazy_pattern(r"(?:(?:layers?|blocks?)[_. -]?)?[0-9]++")


def is_scope_of_user(word: str, op_name: str) -> bool:
    """Returns whether a scope says more than a number, and is neither a jitted function's nor Equinox's own."""
    return not (f"jit({word})" in op_name or word.startswith("eqx.") or _NUMBERED_LAYER.fullmatch(word))


def _is_call(frame: Frame) -> bool:
    return frame.function.rpartition(".")[2] in _CALLS and bool(class_of(frame))


def _is_of_base_class(frame: Frame) -> bool:
    return class_of(frame) in ("Layer", "Module") and not _is_call(frame)


def _functions(stack: Stack) -> list[Function]:
    return list(map(function_of, stack))


class StackNames:
    """`ways` has, for each large matmul, the calls and loops that lead to it, and last the matmul itself."""

    def __init__(self, module: Module, ways: Sequence[Sequence[Instruction]]) -> None:
        self._lines = model_lines(module)
        self._stacks: dict[tuple[int, ...], Stack] = {}
        self._names: dict[Stack, Scope] = {}
        frames = [tuple(metadata_of(inst).stack_frame_id for inst in way) for way in ways]
        stacks = {stack for stack in map(self.stack, frames) if stack}
        # The functions around the whole model say nothing. What a loop repeats, or a lone layer, is still a part.
        loops = [next((at for at, inst in enumerate(way) if inst.opcode == "while"), None) for way in ways]
        around_loops = {self.stack(ids[: at + 1]) for ids, at in zip(frames, loops) if at is not None}
        depth = len(shared_start(_functions(stack) for stack in stacks | around_loops if stack))
        first = min(stacks, default=())
        if depth and all(len(stack) == depth for stack in stacks) and _is_call(first[-1]):
            depth -= 1
        self._root = _functions(first[:depth])
        self._in_model = {function for stack in stacks for function in _functions(stack)}
        self._launchers = sum(1 for _ in takewhile(self._lines.launchers.__contains__, first[:depth]))
        names = set(map(self._names_in, stacks))
        self.are_useful = len(names) > 1 or (any(names) and any(map(_is_call, first[depth:])))

    def _whole(self, frames: tuple[int, ...]) -> Stack:
        """Returns the stack of these ids. Before inlining, each call holds only a piece of it."""
        whole: Stack = ()
        for piece in filter(None, map(self._lines.stack, frames)):
            whole = piece if whole[:1] in ((), piece[:1]) else reduce(extended, piece, whole)
        return whole

    def stack(self, frames: tuple[int, ...]) -> Stack:
        """Returns the whole stack without helpers."""
        if frames not in self._stacks:
            self._stacks[frames] = self._lines.without_helpers(self._whole(frames))
        return self._stacks[frames]

    def _name(self, frame: Frame, owner: str) -> str:
        """Returns the name of the part that a function is, if it is one. `owner` is the class that calls it."""
        outer, _, name = frame.function.rpartition(".")
        own_class = class_of(frame)
        if self._lines.is_framework(frame):
            is_layer = is_library(frame) and _is_call(frame) and _LAYERS.search(frame.file)
            return own_class if is_layer and not _PLAIN_LAYER.fullmatch(own_class) else ""
        if (outer.endswith("<locals>") and (own_class or not is_users(frame))) or _is_of_base_class(frame):
            return ""
        if own_class and (own_class != owner or name in _CALLS):
            return own_class
        if name.startswith("<") or function_of(frame) in self._lines.wrappers or (own_class and name[:1] == "_"):
            return ""
        if name in ("__call__", "call"):  # before Python 3.11, a frame does not say its class
            return frame.file.replace("\\", "/").rpartition("/")[2].removesuffix(".py")
        return name

    def _parts(self, stack: Stack, start: int) -> Scope:
        owner = next(filter(None, map(class_of, stack[:start][::-1])), "")
        names: dict[str, Frame] = {}
        for frame in stack[start:]:
            if _OPTIMIZER.search(frame.file):  # a class that leads here only holds the optimizer's state
                return tuple(name for name, caller in names.items() if not class_of(caller)) or ("optimizer",)
            if name := self._name(frame, owner):
                names[name] = frame
            owner = class_of(frame) or owner
        return tuple(names)

    def _names_in(self, stack: Stack) -> Scope:
        if stack not in self._names:
            start = len(shared_start([_functions(stack), self._root]))
            is_outside = start < len(self._root) and start <= self._launchers
            if is_outside and not self._in_model.isdisjoint(_functions(stack[start : start + 1])):
                start = len(stack)  # hoisted out of a loop, it has lost its callers
            elif self._launchers + 1 < start < len(self._root):  # such as the loss around the model
                start -= 1
            self._names[stack] = self._parts(stack, start)
        return self._names[stack]

    def scope(self, frames: tuple[int, ...], written: Scope, op_name: str, loop: Scope) -> Scope:
        """Returns an operation's scope, inside that of its `loop`. What is `written` stands if the user wrote it."""
        if any(is_scope_of_user(word, op_name) for word in written):
            return written
        names = self._names_in(self.stack(frames))
        numbers = tuple(filter(_NUMBERED_LAYER.fullmatch, written))
        if not numbers or not all(map(str.isdecimal, numbers)):
            return (*numbers, *names)
        # The numbers are places in nested lists of layers, where a helper's class is often all the name there is.
        helpers = self._whole(frames)[len(self.stack(frames)) :]
        names += tuple(class_of(one) for one in helpers if _is_call(one) and not self._lines.is_framework(one))[:1]
        scope = [f"layer_{numbers[0]}", *names]
        if numbers[1:] and (at := max(1, len(loop))) < len(scope):
            scope[at] += f"_{numbers[1]}"
        return tuple(scope)
