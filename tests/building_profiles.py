"""Profiles as each kind of device records them. Times are given in microseconds."""

from building_protos import array, entry_with, instruction, tuple_of

from inspector.formats.protos.schema import message_class

PS_PER_MICROSECOND = 10**6
TPU_V5E = {"device_type_string": "TPU v5 Lite"}


def program(name="jit_step", size=1024):
    """A product, and beside it an all-reduce of the argument."""
    square = array(size, size, element="BF16")
    scalar = array(element="BF16")
    adder = [
        instruction(1, "parameter", name="a", shape=scalar),
        instruction(2, "parameter", name="b", shape=scalar, parameter_number=1),
        instruction(3, "add", 1, 2, shape=scalar),
    ]
    contracted = {"lhs_contracting_dimensions": [1], "rhs_contracting_dimensions": [0]}
    module = entry_with(
        instruction(
            2, "all-reduce-start", 1, name="start", shape=square, called_computation_ids=[5], metadata=_in("sync")
        ),
        instruction(
            3, "dot", 1, 1, name="product", shape=square, dot_dimension_numbers=contracted, metadata=_in("mlp")
        ),
        instruction(4, "all-reduce-done", 2, name="done", shape=square),
        instruction(5, "tuple", 3, 4, shape=tuple_of(square, square)),
        callees=[{"id": 5, "name": "sum", "instructions": adder, "root_id": 3}],
        name=name,
    )
    module.computations[-1].instructions[0].shape.CopyFrom(message_class("ShapeProto")(**square))
    return module


def _in(scope):
    return {"op_name": f"jit(step)/{scope}/op", "source_file": "model.py", "source_line": 7}


class Plane:
    def __init__(self, space, name, stats=None, first_stat_id=1):
        self._first_stat_id = first_stat_id
        self._message = space.planes.add(name=name)
        self._stat_ids = {}
        self._event_ids = {}
        self._message.stats.extend(self._stats(stats or {}))

    def _stats(self, values):
        for name, value in values.items():
            if name not in self._stat_ids:
                self._stat_ids[name] = number = len(self._stat_ids) + self._first_stat_id
                self._message.stat_metadata.add(key=number, value={"id": number, "name": name})
            field = {str: "str_value", int: "uint64_value", bytes: "bytes_value"}[type(value)]
            yield message_class("XStat")(metadata_id=self._stat_ids[name], **{field: value})

    def event_id(self, name, stats=None):
        if name not in self._event_ids:
            self._event_ids[name] = number = len(self._event_ids) + 1
            described = {"id": number, "name": name, "stats": list(self._stats(stats or {}))}
            self._message.event_metadata.add(key=number, value=described)
        return self._event_ids[name]

    def line(self, name, events, timestamp_ns=0):
        """Each event is a name, a start, a duration and stats."""
        line = self._message.lines.add(name=name, timestamp_ns=timestamp_ns)
        for title, start, duration, stats in events:
            event = message_class("XEvent")(
                metadata_id=self.event_id(title),
                offset_ps=start * PS_PER_MICROSECOND,
                duration_ps=duration * PS_PER_MICROSECOND,
                stats=list(self._stats(stats)),
            )
            line.events.append(event.SerializeToString())


def space_with(modules):
    """`modules` are by program id."""
    space = message_class("XSpace")()
    plane = Plane(space, "/host:metadata")
    for number, module in modules.items():
        proto = message_class("HloProto")(hlo_module=module).SerializeToString()
        plane.event_id(f"{module.name}({number})", {"Hlo Proto": proto})
    return space


def tpu_profile(runs=3, devices=2):
    """A run lasts 60: 1 to start, 40 for the product, 9 of waiting, and 10 idle. A smaller program runs once."""
    space = space_with({7: program(), 8: program("jit_small", 8), 9: program("jit_unused")})
    of_step = {"program_id": 7}
    for device in range(devices):
        plane = Plane(space, f"/device:TPU:{device}", TPU_V5E)
        starts = range(0, 100 * runs, 100)
        steps = (("start", 0, 1), ("product", 1, 40), ("done", 41, 9))
        events = [(f"%{name} = …", at + start, length, of_step) for at in starts for name, start, length in steps]
        plane.line("XLA Ops", [*events, ("%product = small", 100 * runs, 2, {"program_id": 8})])
        plane.line(
            "XLA Modules", [*(("jit_step(7)", at, 60, {}) for at in starts), ("jit_small(8)", 100 * runs, 2, {})]
        )
        if device == 0:
            plane.line("Async XLA Ops", [("%start = …", at, 50, of_step) for at in starts])
    return space.SerializeToString()


def gpu_profile(runs=3):
    """The product is two kernels, from 0 to 40. The all-reduce is on another stream, from 30 to 55."""
    space = space_with({7: program()})
    plane = Plane(space, "/device:GPU:0")
    product, start = ({"program_id": 7, "hlo_module": "jit_step", "hlo_op": name} for name in ("product", "start"))
    starts = range(0, 100 * runs, 100)
    kernels = [event for at in starts for event in (("fill", at, 5, product), ("gemm", at + 5, 35, product))]
    plane.line("Stream #1(Compute)", [*kernels, ("MemcpyH2D", 100 * runs, 4, {})], timestamp_ns=10**18)
    plane.line("Stream #2(Compute)", [("nccl", at, 25, start) for at in starts], timestamp_ns=10**18 + 30_000)
    return space.SerializeToString()
