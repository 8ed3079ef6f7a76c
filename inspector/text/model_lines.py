"""Which frame of each Python stack is the line that tells one part of the model from the others.

That depends on the whole module: on what each function does, and on how many lines call it.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from enum import Enum, auto
from functools import cached_property
from weakref import WeakKeyDictionary

from inspector.base.lazy_pattern import lazy_pattern
from inspector.ir.module import Frame, Module
from inspector.text.frames import Function, Stack, class_of, function_of, is_library, is_users
from inspector.text.stacks import Stacks

_NAME_AND_FRAME = lazy_pattern(r'op_name="([^"]*+)".*stack_frame_id=([0-9]{1,9})')
_NO_SCOPE = lazy_pattern(r"jit\([^()]*+\)|\w++\(|[^/(]*->[^/)]*+|[^/]*+$")
_WORD = lazy_pattern(r"[\w.-]++")
_ARRAY_CODE = lazy_pattern(r"/(?:backend|ops)/")  # of a library, as against its layers and optimizers
_MATMULS = {"dot_general", "conv_general_dilated", "ragged_dot", "ragged_dot_general", "scaled_matmul"}
_CONSTRAINTS = {"sharding_constraint", "reshard"}
_PLUMBING = {
    *("convert_element_type", "reshape", "transpose", "broadcast_in_dim", "squeeze", "copy", "reduce_precision"),
    *("add_any", "name", "stop_gradient", "pvary", "closed_call", "remat", "remat2", "checkpoint"),
}
_MOST_CALLS = 0.75  # a helper that maps a function may now and then be given a longer one
_CLASSES_IN_CONTAINER = 3


class _Work(Enum):
    """What one expression in the Python code does."""

    MATMUL = auto()
    CONSTRAINT = auto()
    ADDITION = auto()
    OTHER = auto()


def _work(op_names: Collection[str]) -> _Work | None:
    """Returns None for what only casts or rearranges."""
    primitives = {name.rpartition("/")[2].partition("[")[0] for name in op_names} - _PLUMBING
    if primitives & _MATMULS:
        return _Work.MATMUL
    if primitives <= _CONSTRAINTS:
        return _Work.CONSTRAINT if primitives else None
    return _Work.ADDITION if primitives - {"reduce_sum"} == {"add"} else _Work.OTHER  # the sum is a bias's gradient


def _is_one_operation(work: Counter[_Work]) -> bool:
    """A matmul may come with a bias, and any operation with constraints, which a compiled module no longer has."""
    if work[_Work.MATMUL]:
        return work[_Work.MATMUL] == 1 and work[_Work.ADDITION] <= 1 and not work[_Work.OTHER]
    return (work.total() - work[_Work.CONSTRAINT] or work.total()) <= 1


class ModelLines:
    def __init__(self, module: Module) -> None:
        self._frames = module.tables.frames
        self._computations = module.computations
        self._stacks = Stacks(self._frames)
        self._lines: dict[int, Frame | None] = {}
        self._helpers: dict[Function, bool] = {}

    def stack(self, frame_id: int) -> Stack:
        return self._stacks.chain(frame_id).frames

    @cached_property
    def _op_names(self) -> dict[int, set[str]]:
        """The names of the operations that have each frame as their innermost."""
        written = {inst.attributes.metadata for one in self._computations for inst in one.instructions}
        names = defaultdict(set)
        for found in filter(None, map(_NAME_AND_FRAME.search, filter(None, written))):
            names[int(found[2])].add(found[1])
        return names

    @cached_property
    def _expressions(self) -> dict[int, _Work]:
        """The innermost frames that do work. Two on one line differ by their columns, and so by their ids."""
        return {number: work for number, names in self._op_names.items() if (work := _work(names))}

    @cached_property
    def _containers(self) -> set[Function]:
        """The installed functions that run a list of layers: one expression in them calls many classes."""
        classes = defaultdict(set)
        for frame, caller in self._frames:
            if frame and 0 < caller <= len(self._frames) and (name := class_of(frame)):
                classes[caller].add(name)
        callers = (self._frames[at - 1][0] for at, names in classes.items() if len(names) >= _CLASSES_IN_CONTAINER)
        return {function_of(frame) for frame in callers if frame and not is_users(frame)}

    def is_framework(self, frame: Frame) -> bool:
        """Returns whether it is a library's or a container's, and so none of the model's own code."""
        return is_library(frame) or function_of(frame) in self._containers

    @cached_property
    def _callers(self) -> dict[Frame, set[Frame]]:
        """The nearest lines outside libraries that lead to each line."""
        callers = defaultdict(set)
        for number in range(1, len(self._frames) + 1):
            if (stack := self.stack(number)) and not is_library(stack[-1]):
                caller = next((frame for frame in stack[-2::-1] if not self.is_framework(frame)), None)
                if caller and function_of(caller) != function_of(stack[-1]):
                    callers[stack[-1]].add(caller)
        return callers

    @cached_property
    def launchers(self) -> set[Frame]:
        """The lines that only start the tracing: those of a script, and then each that is all its caller leads to."""
        callees = defaultdict(set)
        for number in range(1, len(self._frames) + 1):
            stack = self.stack(number)
            if len(stack) > 1:
                callees[stack[-2]].add(stack[-1])
        found = [frame for frame in callees if frame.function == "<module>"]
        for frame in found:
            if len(callees.get(frame, ())) == 1:
                found += (callee for callee in callees[frame] if callee in callees and callee not in found)
        return set(found)

    @cached_property
    def _inside(self) -> dict[Function, dict[int, list[int]]]:
        """The expressions that each function runs, itself or through others, by the id of the frame that calls it."""
        inside: dict[Function, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for number in self._expressions:
            frames, ids = self._stacks.chain(number)
            callers = dict(zip(map(function_of, frames), (0, *ids)))  # of the innermost call of each
            for function, caller in callers.items():
                inside[function][caller].append(number)
        return inside

    @cached_property
    def _matmuls_under(self) -> Counter[Frame]:
        matmuls = (number for number, work in self._expressions.items() if work is _Work.MATMUL)
        return Counter(frame for stack in set(map(self.stack, matmuls)) for frame in set(stack))

    def _opens_scope(self, own: set[int]) -> bool:
        """Returns whether these expressions all have a scope that no other has."""
        names = (name for number in own for name in self._op_names[number])
        words = set.intersection(*(set(_WORD.findall(_NO_SCOPE.sub("", name))) for name in names))
        others = [name for number, names in self._op_names.items() if number not in own for name in names]
        return bool(others) and any(all(word not in name for name in others) for word in words)

    def _wraps_one_operation(self, function: Function) -> bool:
        if function not in self._helpers:
            calls = self._inside.get(function, {}).values()
            simple = sum(_is_one_operation(Counter(self._expressions[number] for number in call)) for call in calls)
            self._helpers[function] = simple >= _MOST_CALLS * len(calls) and not (
                calls and self._opens_scope({number for call in calls for number in call})
            )
        return self._helpers[function]

    def without_helpers(self, stack: Stack) -> Stack:
        """Returns the stack up to the line that calls a shared helper, or all of it if there is none."""
        own = [at for at, frame in enumerate(stack) if not self.is_framework(frame) and frame not in self.launchers]
        end = len(stack)
        if any(len(self._callers.get(stack[at], ())) > 1 for at in own[1:]):
            for caller, at in zip(own[-2::-1], own[::-1]):
                if not self._wraps_one_operation(function_of(stack[at])):
                    break
                if len(self._callers.get(stack[at], ())) > 1:
                    end = caller + 1
        return stack[:end]

    @cached_property
    def wrappers(self) -> set[Function]:
        """The functions that do nothing but call one other, such as the body of a scan."""
        callees: dict[Function, set[Function | None]] = defaultdict(set)
        for stack in {self.without_helpers(self.stack(number)) for number in self._expressions}:
            functions = [function_of(frame) for frame in stack if not is_library(frame)]
            for caller, callee in zip(functions, [*functions[1:], None]):
                callees[caller].add(callee)
        return {function for function, called in callees.items() if len(called) == 1 and None not in called}

    def _holds_model(self, frame: Frame) -> bool:
        """Returns whether a line of the user's calls a whole model, and not just an operation or a layer."""
        return frame in self.launchers or self._matmuls_under[frame] > 1

    def _line_in(self, stack: Stack) -> Frame | None:
        stack = self.without_helpers(stack)
        outside = [frame for frame in stack if not self.is_framework(frame)]
        users = next(filter(is_users, reversed(outside)), None)
        if users and users is not outside[-1] and not self._holds_model(users):
            return users
        if outside and (outside[-1] is stack[-1] or outside[-1] not in self.launchers):
            return outside[-1]
        if outside and self._matmuls_under[outside[-1]] <= 1:
            return outside[-1]
        # The model is made of a library's layers alone.
        inner = stack[stack.index(outside[-1]) + 1 :] if outside else stack
        methods = (frame for frame in reversed(inner) if class_of(frame) and not _ARRAY_CODE.search(frame.file))
        return next(methods, stack[-1] if stack else None)

    def line(self, frame_id: int) -> Frame | None:
        if frame_id not in self._lines:
            self._lines[frame_id] = self._line_in(self.stack(frame_id))
        return self._lines[frame_id]


_BY_MODULE: WeakKeyDictionary[Module, ModelLines] = WeakKeyDictionary()


def model_lines(module: Module) -> ModelLines:
    if module not in _BY_MODULE:
        _BY_MODULE[module] = ModelLines(module)
    return _BY_MODULE[module]
