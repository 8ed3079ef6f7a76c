"""Changes one device's program as `jax.checkpoint` would: layers save their inputs, and compute the rest again."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from inspector.ir.shape import ArrayShape
from inspector.planning.layers import Layers, is_backward
from inspector.program.ops import Op, Program, Region, Value, ops_in
from inspector.text.metadata import metadata_of

_SLICE, _UPDATE = "dynamic-slice", "dynamic-update-slice"
_RESHAPING = ("reshape", "broadcast")  # by which JAX gives a slice of a stack its leading 1


def _copy(op: Op, region: Region, values: dict[Value, Value]) -> Op:
    """Returns a copy for that region, which reads what `values` maps its operands to. Its results join `values`."""

    def mapped(old: Iterable[Value]) -> tuple[Value, ...]:
        return tuple([values.get(value, value) for value in old])

    new = replace(op, region=region, operands=mapped(op.operands), regions=(), suffix=f"{op.suffix}#again")
    for old in op.regions:
        inner = Region(old.kind, new, old.call)
        inner.ops = [_copy(one, inner, values) for one in old.ops]
        inner.parameters, inner.arguments, inner.results = map(mapped, (old.parameters, old.arguments, old.results))
        new.regions += (inner,)
    new.results = tuple([replace(value, producer=new) for value in op.results])
    values.update(zip(op.results, new.results))
    return new


def _redirect(op: Op, values: Mapping[Value, Value]) -> None:
    """Makes the operation, and those of its regions, read the new values."""
    for one in (*ops_in(*op.regions), op):
        one.operands = tuple([values.get(value, value) for value in one.operands])
        for region in one.regions:
            region.arguments = tuple([values.get(value, value) for value in region.arguments])
            region.results = tuple([values.get(value, value) for value in region.results])


def _read_in(region: Region) -> set[Value]:
    return {*region.results, *(value for op in region.ops for value in op.operands)}


class _Stack(NamedTuple):
    """An array of a loop's state into which each trip writes one slice."""

    number: int
    update: Op
    piece: Value  # that a trip saves


def _stacks(loop: Op) -> dict[Value, _Stack]:
    """Returns them by the loop's result."""
    body, found = loop.regions[1], {}
    for number, (parameter, result) in enumerate(zip(body.parameters, body.results)):
        update = result.producer
        if update.kind == _UPDATE and update.operands[0] is parameter:
            piece = update.operands[1]
            while (
                piece.producer.kind in _RESHAPING and piece.producer.operands[0].local_elements == piece.local_elements
            ):
                piece = piece.producer.operands[0]
            found[loop.results[number]] = _Stack(number, update, piece)
    return found


def _drop_unread_stacks(loop: Op, read: set[Value]) -> None:
    body = loop.regions[1]
    stacks = [stack for result, stack in _stacks(loop).items() if result not in read]
    updates = {stack.update for stack in stacks}
    inside = {value for op in body.ops if op not in updates for value in op.operands}
    unread = {stack.number for stack in stacks if body.parameters[stack.number] not in inside}

    def rest(values: tuple[Value, ...]) -> tuple[Value, ...]:
        return tuple([value for number, value in enumerate(values) if number not in unread])

    loop.results, loop.operands, body.results = rest(loop.results), rest(loop.operands), rest(body.results)
    for region in loop.regions:
        region.parameters, region.arguments = rest(region.parameters), rest(region.arguments)


def _prune(region: Region, were_read: set[Value]) -> None:
    """Removes what was computed only to be saved."""
    read = set(region.results)
    kept = []
    for op in reversed(region.ops):
        if op.kind == "parameter":
            is_needed = op.results[0] in region.parameters
        else:
            is_needed = not read.isdisjoint(op.results) or were_read.isdisjoint(op.results)
        if is_needed:
            if op.kind == "while":
                _drop_unread_stacks(op, read)
            for inner in op.regions:
                _prune(inner, were_read)
            if op.kind == "while":
                outside = (value for inner in op.regions for one in inner.ops for value in one.operands)
                invariant = dict.fromkeys(value for value in outside if value.producer.region not in op.regions)
                op.operands = (*op.regions[1].arguments, *invariant)
            read.update(op.operands)
            kept.append(op)
    region.ops = kept[::-1]


def _gathered_weight(op: Op) -> tuple[Value, object] | None:
    """Returns what tells an all-gather of a slice of a loop's inputs from others, or None for any other operation."""
    if op.kind != "all-gather" or not op.exchange:
        return None
    value = op.operands[0]
    while value.producer.region is op.region and value.producer.kind in (*_RESHAPING, "convert", _SLICE):
        value = value.producer.operands[0]
    return None if value.producer.region is op.region else (value, op.results[0].local_shape.identity)


def _share_gathers(body: Region) -> None:
    """A trip gathers a layer's weights once, both to compute it again and for its gradients."""
    first: dict[object, Value] = {}
    same: dict[Value, Value] = {}
    for op in body.ops:
        _redirect(op, same)
        if key := _gathered_weight(op):
            same[op.results[0]] = first.setdefault(key, op.results[0])


class _Recomputer:
    """Copies operations of the forward pass to the end of a region, each at most once."""

    def __init__(self, ops: Iterable[Op], inputs: set[Value], into: Region) -> None:
        self._order = {op: number for number, op in enumerate(ops)}
        self._inputs = inputs
        self._into = into
        self.values: dict[Value, Value] = {}

    def computes(self, value: Value) -> bool:
        return value.producer in self._order and value not in self._inputs

    def by_call(self, values: Iterable[Value]) -> dict[Value, list[Value]]:
        """Returns, for each of those that it computes, all of them that are joined to it short of a layer's inputs."""
        joined: defaultdict[Op, list[Op]] = defaultdict(list)
        for op in self._order:
            for value in filter(self.computes, op.operands):
                if value.local_elements > 1 and value.producer.kind != "broadcast":  # layers may share a constant
                    joined[op].append(value.producer)
                    joined[value.producer].append(op)
        calls: dict[Op, list[Value]] = {}
        found = {}
        for value in dict.fromkeys(filter(self.computes, values)):
            waiting = [] if value.producer in calls else [value.producer]
            found[value] = calls.setdefault(value.producer, [])
            found[value].append(value)
            for op in waiting:
                waiting += [other for other in dict.fromkeys(joined[op]) if other not in calls]
                calls.update(dict.fromkeys(joined[op], found[value]))
        return found

    def again(self, value: Value, load: Callable[[Value], Value] = lambda value: value) -> Value:
        """Returns the value computed anew, from what `load` gives for the layer's inputs."""
        needed, waiting = set(), [value]
        for one in waiting:
            if one in self.values or one.producer in needed:
                continue
            if self.computes(one):
                needed.add(one.producer)
                waiting += one.producer.operands
            else:
                self.values[one] = load(one)
        for op in sorted(needed, key=self._order.__getitem__):
            self._into.ops.append(_copy(op, self._into, self.values))
        return self.values[value]


class _Scan:
    """Moves the work of a loop's layers into the loop of the backward pass that reads their stacks."""

    def __init__(self, loop: Op, backward: Op, ops: list[Op], inputs: set[Value]) -> None:
        self._loop, self._body, self._backward = loop, loop.regions[1], backward
        self._stacks = _stacks(loop)
        self._by_piece = {stack.piece: result for result, stack in self._stacks.items()}
        # What depends on no array of the state, such as a slice of the weights, is never saved.
        own, varying = set(ops), {value for value in self._body.parameters if value.local_elements > 1}
        for op in self._body.ops:
            if not varying.isdisjoint(op.operands):
                varying.update(op.results)
        again = [
            op for op in self._body.ops if op.kind != "parameter" and (op in own or varying.isdisjoint(op.results))
        ]
        self._recomputer = _Recomputer(again, inputs & varying, backward.regions[1])

    def _new_stack(self, piece: Value, like: _Stack) -> Value:
        """Makes the loop save the value on each trip, and returns the result that holds them all."""
        loop, whole = self._loop, like.update.results[0].local_shape
        assert isinstance(piece.local_shape, ArrayShape) and isinstance(whole, ArrayShape)
        shape = ArrayShape(piece.local_shape.element, (whole.dims[0], *piece.local_shape.dims))

        def stack_from(model: Value, operands: tuple[Value, ...], at: int) -> Value:
            op = replace(model.producer, operands=operands, suffix=f"{model.producer.suffix}#input")
            op.results = (Value(shape, shape, op, model.index, model.tiling),)
            op.region.ops.insert(at, op)
            return op.results[0]

        blank = self._body.arguments[like.number]
        blank = stack_from(blank, blank.producer.operands, blank.producer.region.ops.index(blank.producer))
        for region in loop.regions:
            region.parameters += (stack_from(region.parameters[like.number], (), 0),)
            region.arguments += (blank,)
        operands = (self._body.parameters[-1], piece, *like.update.operands[2:])
        self._body.results += (stack_from(like.update.results[0], operands, len(self._body.ops)),)
        count = len(loop.results)
        loop.operands = (*loop.operands[:count], blank, *loop.operands[count:])
        loop.results += (Value(shape, shape, loop, (count,), blank.tiling),)
        return loop.results[-1]

    def _loaded(self, value: Value, like: Op) -> Value:
        """Returns an input of the layer as the backward pass has it. `like` reads a slice of some stack there."""
        if value.producer.region is not self._body:
            return value
        if value.local_elements <= 1:  # the counter
            return like.operands[1]
        stack = self._by_piece.get(value) or self._new_stack(value, self._stacks[like.operands[0]])
        op = replace(like, operands=(stack, *like.operands[1:]), suffix=f"{like.suffix}#input")
        op.results = (replace(value, producer=op),)
        like.region.ops.append(op)
        return op.results[0]

    def checkpoint(self) -> bool:
        """Returns whether anything is computed again."""
        body, recomputer = self._backward.regions[1], self._recomputer
        ops, body.ops = body.ops, []
        values: dict[Value, Value] = {}
        for op in ops:
            _redirect(op, values)
            stack = self._stacks.get(op.operands[0]) if op.kind == _SLICE else None
            if stack and recomputer.computes(stack.piece):
                values[op.results[0]] = recomputer.again(stack.piece, partial(self._loaded, like=op))
            else:
                body.ops.append(op)
        _redirect(self._backward, values)
        _share_gathers(body)
        return bool(values)


def _line(op: Op) -> object:
    metadata = metadata_of(op.inst)
    return op.call.context, op.kind, metadata.op_name, metadata.stack_frame_id, metadata.source_line


def _inputs(region: Region, layers: Layers, ops: list[Op]) -> tuple[set[Value], bool]:
    """Returns what the calls of the layer hand to others, and whether there are several calls.

    Where all have one name, a call begins at a line that, in the first call, reads from outside.
    """
    scopes = {op: layers.scope_of(op) for op in ops}
    handed = {
        value
        for op in region.ops
        if not is_backward(op) and op.kind not in (*_RESHAPING, _UPDATE) and not op.exchange
        for value in op.operands
        if value.producer in scopes and scopes[value.producer] != scopes.get(op)
    }
    if len(set(scopes.values())) > 1:
        return handed, True
    first: dict[object, Value] = {}
    between = set()
    for op in ops:
        for number, value in enumerate(op.operands):
            earliest = first.setdefault((_line(op), number, value.shape.plain), value)
            was_given = earliest.producer not in scopes and earliest.producer.kind != "broadcast"
            if value.producer in scopes and was_given and value.local_elements > 1:
                between.add(value)
    return handed | between, bool(between)


def _checkpoint_in(region: Region, layers: Layers) -> bool:
    """Returns whether anything is computed again."""
    ops = [op for op in region.ops if op.kind != "parameter" and not is_backward(op)]
    own = [op for op in ops if layers.scope_of(op) is not None]
    inputs, is_repeated = _inputs(region, layers, own)
    whole = {op for op in own if is_repeated or not op.regions}
    has_changed = False
    for op in ops:
        if op.regions and op not in whole:
            has_changed |= _checkpoint_loop(op, layers)
    recomputer = _Recomputer((op for op in own if op in whole), inputs, region)
    # What passes a barrier is the input of a checkpoint that is there already.
    backward = (op for op in region.ops if is_backward(op) and op.kind != "opt-barrier")
    readers = {op for op in backward if any(map(recomputer.computes, op.operands))}
    # Gathered weights alone are what a checkpoint leaves when its function closes over them.
    if all(value.producer.exchange for op in readers for value in filter(recomputer.computes, op.operands)):
        return has_changed
    calls = recomputer.by_call(value for op in region.ops if op in readers for value in op.operands)
    position, region.ops = {op: number for number, op in enumerate(region.ops)}, []
    for op in position:
        if op in readers:
            for value in op.operands:  # a whole call runs again at once, though some of it is read much later
                for saved in () if value in recomputer.values else calls.get(value, ()):
                    if position[saved.producer] < position[op]:
                        recomputer.again(saved)
            _redirect(op, {value: recomputer.again(value) for value in filter(recomputer.computes, op.operands)})
        region.ops.append(op)
    return True


def _checkpoint_loop(op: Op, layers: Layers) -> bool:
    stacks = _stacks(op) if op.kind == "while" else {}
    readers = (one for one in op.region.ops if one.kind == "while" and is_backward(one))
    if backward := next((one for one in readers if not stacks.keys().isdisjoint(one.operands)), None):
        body = op.regions[1]
        own = [one for one in body.ops if one.kind != "parameter" and layers.scope_of(one) is not None]
        inputs = set() if layers.loop is op.inst else _inputs(body, layers, own)[0]
        return bool(own) and _Scan(op, backward, own, inputs).checkpoint()
    return sum(_checkpoint_in(region, layers) for region in op.regions) > 0


def checkpointed(local: Program, layers: Layers) -> Program | None:
    """Returns the program with the layers checkpointed, or None if they save nothing but their inputs.

    It is made of the operations of `local`, which is of no use afterwards.
    """
    were_read = {value for op in local.ops for region in op.regions for value in _read_in(region)}
    were_read |= _read_in(local.entry)
    if not _checkpoint_in(local.entry, layers):
        return None
    _prune(local.entry, were_read)
    return Program(local.index, local.entry, local.calls, local.first_calls)
