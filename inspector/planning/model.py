"""A module from before partitioning in its author's terms: a named mesh, named arguments, and constraints by line."""

from collections import defaultdict, deque
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from inspector.analysis.memory.donation import argument_name
from inspector.base.errors import HloError
from inspector.base.formatting import did_you_mean, listed
from inspector.index.devices.annotations import device_count
from inspector.index.devices.mesh_axes import has_real_names, named_mesh, recovered_mesh
from inspector.index.module_index import ModuleIndex, cached
from inspector.ir.custom_calls import Role, role_of
from inspector.ir.devices import Mesh
from inspector.ir.module import Frame
from inspector.ir.shape import ArrayShape, leaves
from inspector.planning.change import Spec, matches
from inspector.program.inline import fully_inlined
from inspector.program.ops import CONSTRAINT, Op, Value
from inspector.program.sources import short_source
from inspector.sharding.grids import axis_names
from inspector.sharding.plan import plan_of
from inspector.text.metadata import python_stack, source_line


class Argument(NamedTuple):
    name: str  # as JAX gives it, such as `params['mlp']['up']`
    value: Value
    dims: tuple[int, ...]
    spec: Spec | None  # None if it is left to the compiler


class Model:
    """What every change starts from. It is worked out once, however many plans are tried."""

    def __init__(self, index: ModuleIndex) -> None:
        self.index = index
        self.program = fully_inlined(index)
        devices = device_count(index.module)
        self.plan = plan_of(self.program, devices)
        mesh = named_mesh(index)
        if mesh is None or mesh.devices.size != devices:
            mesh = recovered_mesh(index, devices, [(devices, 1)], []) if devices > 1 else Mesh.of([])
        self.mesh = mesh
        self.specs: dict[Value, Spec] = {}  # of the annotations that can be written over the mesh
        for value in self.plan.annotations:
            if (spec := self._spec(value)) is not None:
                self.specs[value] = spec
        self.arguments = [
            Argument(argument_name(value.producer.inst), value, value.shape.dims, self.specs.get(value))
            for value in self.program.entry.parameters
            if isinstance(value.shape, ArrayShape)
        ]
        self._by_name: dict[str, list[Argument]] = {}
        for argument in self.arguments:
            self._by_name.setdefault(argument.name, []).append(argument)

    def _spec(self, value: Value) -> Spec | None:
        """Only a sharding that is written by name tells of the axes of size 1, which matter once they grow."""
        tiling, open_dims, sharding = self.plan.annotations[value]
        if tiling.grid != self.plan.grid or tiling.manual:
            return None
        named = sharding.named if sharding else None
        dims: list[tuple[str, ...] | None]
        if named and named.dims is not None and has_real_names(named.mesh) and len(named.dims) == len(tiling.dims):
            dims = [tuple(map(str, axes)) for axes in named.dims]
        elif (earlier := self._annotated_alike(value)) is not None:
            return self.specs[earlier]
        else:
            names = [[axis_names(self.mesh, (axis,), tiling.grid) for axis in axes] for axes in tiling.dims]
            if any(None in parts for parts in names):
                return None
            dims = [tuple(name for part in parts for name in part or ()) for parts in names]
        return tuple(None if dim in open_dims and not axes else axes for dim, axes in enumerate(dims))

    def _annotated_alike(self, value: Value) -> Value | None:
        """The value that it only passes on, if that has the same sharding."""
        op = value.producer
        if op.kind not in (CONSTRAINT, "reshape", "copy") or op.operands[0] not in self.specs:
            return None
        annotations = self.plan.annotations
        is_alike = annotations[op.operands[0]].tiling == annotations[value].tiling
        return op.operands[0] if is_alike and op.operands[0].shape.plain == value.shape.plain else None

    def arguments_named(self, glob: str) -> list[Argument]:
        """Raises `HloError` if the glob matches none."""
        found = self._by_name.get(glob) or [argument for argument in self.arguments if matches(glob, argument.name)]
        if not found:
            names = [argument.name for argument in self.arguments]
            if not names:
                hint = "the module has none"
            elif any(matches(f"{glob}*", name) for name in names):
                hint = f"did you mean {glob}*?"
            else:
                hint = did_you_mean(glob.replace("*", ""), names) or f"they are {listed(names, 4)}"
            raise HloError(f"no argument matches {glob}; {hint}")
        return found

    def output_annotations(self, result: Value) -> Iterator[Value]:
        """The values whose annotations are those of `out_shardings`, from the result back."""
        while result.producer.kind in (CONSTRAINT, "reshape", "copy") and result in self.plan.annotations:
            if role_of(result.producer.inst) is Role.SHARDING_CONSTRAINT:
                return
            yield result
            result = result.producer.operands[0]

    @cached_property
    def replaced(self) -> dict[int, Argument]:
        """The argument that each result replaces, by the result's number.

        Where no alias says so, they are matched in order by shape and sharding, as a step returns its state.
        """
        module, results = self.index.module, self.program.entry.results
        numbers = {at: number for number, (at, _) in enumerate(leaves(module.entry.root.shape))}
        by_parameter = {(int(one.value.producer.inst.literal), one.value.index): one for one in self.arguments}
        aliased = {
            numbers[alias.output_index]: by_parameter[alias.parameter, alias.parameter_index]
            for alias in module.aliases
            if alias.output_index in numbers and (alias.parameter, alias.parameter_index) in by_parameter
        }
        taken = set(aliased.values())
        waiting: defaultdict[str, deque[Argument]] = defaultdict(deque)
        for argument in self.arguments:
            if argument not in taken:
                waiting[argument.value.shape.plain].append(argument)
        found = {}
        for number, result in enumerate(results):
            spec = next((self.specs.get(value) for value in self.output_annotations(result)), None)
            candidates = deque() if number in aliased else waiting[result.shape.plain]
            if match := next((one for one in candidates if spec in (None, one.spec)), None):
                candidates.remove(match)
                found[number] = match
        return found | aliased

    @cached_property
    def donated(self) -> frozenset[Value]:
        module = self.index.module
        offered = {(one.parameter, one.parameter_index) for one in module.aliases}
        offered |= {(one.parameter, one.parameter_index) for one in module.donors}
        return frozenset(
            one.value for one in self.arguments if (int(one.value.producer.inst.literal), one.value.index) in offered
        )

    @cached_property
    def constraints(self) -> dict[str, list[Op]]:
        """The user's own sharding constraints, by `file.py:LINE`."""
        found: dict[str, list[Op]] = {}
        for op in self.program.ops:
            if op.kind == CONSTRAINT and role_of(op.inst) is Role.SHARDING_CONSTRAINT:
                if line := self.line_of(op):
                    found.setdefault(line, []).append(op)
        return found

    def line_of(self, op: Op) -> str:
        """Its `file.py:LINE`, which is empty if it has none."""
        frame = source_line(self.index.module, op.inst)
        return short_source(self.index, str(frame)) if frame else ""

    def constraints_at(self, line: str) -> list[Op]:
        """The constraints that a line makes, itself or through the functions that it calls."""
        if line in self.constraints:
            return self.constraints[line]
        everyone = (op for ops in self.constraints.values() for op in ops)
        return [op for op in everyone if any(is_at(frame, line) for frame in python_stack(self.index.module, op.inst))]


def is_at(frame: Frame, line: str) -> bool:
    """Whether the frame is that `file.py:LINE`, whose path may lack its first folders."""
    return f"/{frame}".replace("\\", "/").endswith("/" + line.replace("\\", "/").removeprefix("./").lstrip("/"))


@cached
def model_of(index: ModuleIndex) -> Model:
    """For a module without errors that is not partitioned yet."""
    return Model(index)
