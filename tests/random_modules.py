"""Seeded random modules with random shardings, which are valid by construction."""

import random
from math import prod

from inspector.ir.formatting import braced, joined
from inspector.ir.window import WindowDimension, window_text

HELPERS = """
sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT r = f32[] add(a, b) }
largest { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT r = f32[] maximum(a, b) }
greater { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT r = pred[] compare(a, b), direction=GT }
"""


def random_sharding(rng, rank, devices):
    choice = rng.random()
    if choice < 0.1:
        return f"{{maximal device={rng.randrange(devices)}}}"
    if choice < 0.2 or not rank:
        return "{replicated}"
    grid, left = [1] * (rank + (rng.random() < 0.3)), devices
    while left > 1:
        factor = next(n for n in range(2, left + 1) if left % n == 0)
        grid[rng.randrange(len(grid))] *= factor
        left //= factor
    ids = rng.sample(range(devices), devices)
    order = joined(ids) if rng.random() < 0.4 else f"<=[{devices}]"
    if devices % 2 == 0 and devices > 2 and rng.random() < 0.3:
        order = f"<=[2,{devices // 2}]T(1,0)"
    return f"{{devices=[{joined(grid)}]{order}{' last_tile_dim_replicate' * (len(grid) > rank)}}}"


def f32(dims):
    return f"f32[{joined(dims)}]"


class Builder:
    def __init__(self, rng, devices):
        self.rng, self.devices, self.lines, self.callees, self.parameters = rng, devices, [], [], 0
        self.values = {}

    def add(self, dims, call, chance=0.5):
        name = f"v{len(self.lines)}"
        sharding = f", sharding={random_sharding(self.rng, len(dims), self.devices)}" * (self.rng.random() < chance)
        self.lines.append(f"  {name} = {f32(dims)} {call}{sharding}")
        self.values[name] = list(dims)
        return name

    def other(self, shape, call):
        self.lines.append(f"  t{len(self.lines)} = {shape} {call}")
        return f"t{len(self.lines) - 1}"

    def of_shape(self, dims):
        known = [name for name, its in self.values.items() if its == list(dims)]
        if known and self.rng.random() < 0.5:
            return self.rng.choice(known)
        self.parameters += 1
        return self.add(dims, f"parameter({self.parameters - 1})", 0.9)

    def sizes(self, rank, most=9):
        return [self.rng.randint(1, most) for _ in range(rank)]

    def window(self, size):
        pick = self.rng.choice
        while True:
            one = WindowDimension(
                pick([1, 2, 3, 5]),
                pick([1, 1, 2, 3]),
                pick([-1, 0, 1, 3]),
                pick([-1, 0, 1, 3]),
                pick([1, 1, 2]),
                pick([1, 1, 2]),
            )
            if one.positions(size):
                return one

    def elementwise(self, x, dims):
        opcode = self.rng.choice(["add", "multiply", "maximum", "subtract", "tanh", "negate"])
        return dims, f"{opcode}({x})" if opcode in ("tanh", "negate") else f"{opcode}({x}, {self.of_shape(dims)})"

    def select(self, x, dims):
        choice = self.other(
            f"pred[{joined(dims)}]", f"compare({self.of_shape(dims)}, {self.of_shape(dims)}), direction=LT"
        )
        return dims, f"select({choice}, {x}, {self.of_shape(dims)})"

    def constraint(self, x, dims):
        return dims, f'custom-call({x}), custom_call_target="Sharding"'

    def iota(self, x, dims):
        return dims and (dims, f"add({x}, {self.add(dims, f'iota(), iota_dimension={self.rng.randrange(len(dims))}')})")

    def broadcast(self, x, dims):
        at = self.rng.randint(0, len(dims))
        axes = braced(axis + (axis >= at) for axis in range(len(dims)))
        return [*dims[:at], *self.sizes(1, 5), *dims[at:]], f"broadcast({x}), dimensions={axes}"

    def transpose(self, x, dims):
        order = self.rng.sample(range(len(dims)), len(dims))
        return [dims[axis] for axis in order], f"transpose({x}), dimensions={braced(order)}"

    def reverse(self, x, dims):
        return dims, f"reverse({x}), dimensions={braced(a for a in range(len(dims)) if self.rng.random() < 0.5)}"

    def reshape(self, x, dims):
        left, result = prod(dims), []
        for _ in range(self.rng.randint(0, 2)):
            result.append(self.rng.choice([n for n in range(1, left + 1) if left % n == 0]))
            left //= result[-1]
        return [*result, left], f"reshape({x})"

    def slice(self, x, dims):
        starts = [self.rng.randrange(size) for size in dims]
        ranges = [
            range(start, self.rng.randint(start + 1, size), self.rng.choice([1, 1, 2]))
            for start, size in zip(starts, dims)
        ]
        return dims and (
            list(map(len, ranges)),
            f"slice({x}), slice={braced(f'[{r.start}:{r.stop}:{r.step}]' for r in ranges)}",
        )

    def concatenate(self, x, dims):
        if dims:
            axis, (size,) = self.rng.randrange(len(dims)), self.sizes(1)
            other = self.of_shape([*dims[:axis], size, *dims[axis + 1 :]])
            return [
                *dims[:axis],
                dims[axis] + size,
                *dims[axis + 1 :],
            ], f"concatenate({x}, {other}), dimensions={{{axis}}}"
        return None

    def pad(self, x, dims):
        windows = [self.window(size) for size in dims]
        padding = "x".join(f"{w.low}_{w.high}_{w.base_dilation - 1}" for w in windows)
        return dims and (
            [w.padded(size) for w, size in zip(windows, dims)],
            f"pad({x}, {self.of_shape([])}), padding={padding}",
        )

    def reduce(self, x, dims):
        axes = [axis for axis in range(len(dims)) if self.rng.random() < 0.5]
        call = (
            f"reduce({x}, {self.of_shape([])}), dimensions={braced(axes)},"
            f" to_apply={self.rng.choice(['sum', 'largest'])}"
        )
        return [size for axis, size in enumerate(dims) if axis not in axes], call

    def reduce_window(self, x, dims):
        windows, (reducer, initial) = (
            [self.window(size) for size in dims],
            self.rng.choice([("sum", "0"), ("largest", "-9")]),
        )
        call = (
            f"reduce-window({x}, {self.other('f32[]', f'constant({initial})')}),"
            f" window={window_text(windows)}, to_apply={reducer}"
        )
        return dims and ([w.positions(size) for w, size in zip(windows, dims)], call)

    def dot(self, x, dims):
        axes = self.rng.sample(range(len(dims)), len(dims))
        first, second = sorted(self.rng.randint(0, len(dims)) for _ in range(2))
        summed, batch, free, extra = (
            axes[: max(1, first)],
            axes[max(1, first) : second],
            sorted(axes[max(1, second) :]),
            self.sizes(1),
        )
        other = self.of_shape([*(dims[axis] for axis in (*summed, *batch)), *extra])
        numbers = (
            f"lhs_batch_dims={braced(batch)}, lhs_contracting_dims={braced(summed)},"
            f" rhs_batch_dims={braced(range(len(summed), len(summed) + len(batch)))},"
            f" rhs_contracting_dims={braced(range(len(summed)))}"
        )
        return [*(dims[axis] for axis in (*batch, *free)), *extra], f"dot({x}, {other}), {numbers}"

    def convolution(self, x, dims):
        if len(dims) < 3:
            return None
        digits, groups = "012"[: len(dims) - 2], 2 if dims[-1] % 2 == 0 and self.rng.random() < 0.4 else 1
        windows = [self.window(size)._replace(reversed=self.rng.random() < 0.2) for size in dims[1:-1]]
        features = self.rng.randint(1, 3) * groups
        weights = self.of_shape([*(w.size for w in windows), dims[-1] // groups, features])
        call = (
            f"convolution({x}, {weights}), window={window_text(windows)},"
            f" dim_labels=b{digits}f_{digits}io->b{digits}f, feature_group_count={groups}"
        )
        return [dims[0], *(w.positions(size) for w, size in zip(windows, dims[1:])), features], call

    def sort(self, x, dims):
        return dims and (dims, f"sort({x}), dimensions={{{self.rng.randrange(len(dims))}}}, to_apply=greater")

    def _indices(self, count):
        self.parameters += 1
        return self.other(
            f"s32[{count},1]",
            f"parameter({self.parameters - 1}), sharding={random_sharding(self.rng, 2, self.devices)}",
        )

    def gather(self, x, dims):
        (count,), rest = self.sizes(1), braced(range(1, len(dims)))
        numbers = f"offset_dims={rest}, collapsed_slice_dims={{0}}, start_index_map={{0}}, index_vector_dim=1"
        return dims and (
            [count, *dims[1:]],
            f"gather({x}, {self._indices(count)}), {numbers}, slice_sizes={braced([1, *dims[1:]])}",
        )

    def scatter(self, x, dims):
        (count,), rest = self.sizes(1), braced(range(1, len(dims)))
        numbers = (
            f"update_window_dims={rest}, inserted_window_dims={{0}},"
            " scatter_dims_to_operand_dims={0}, index_vector_dim=1"
        )
        return dims and (
            dims,
            f"scatter({x}, {self._indices(count)}, {self.of_shape([count, *dims[1:]])}), {numbers}, to_apply=sum",
        )

    def call(self, x, dims):
        name, shape = f"twice{len(self.lines)}", f32(dims)
        self.callees.append(
            f"{name} {{ p = {shape} parameter(0)  d = {shape} add(p, p)  ROOT t = ({shape}, {shape}) tuple(p, d) }}"
        )
        return dims, f"get-tuple-element({self.other(f'({shape}, {shape})', f'call({x}), to_apply={name}')}), index=1"

    def loop(self, x, dims):
        name, shape = f"loop{len(self.lines)}", f32(dims)
        state = f"(s32[], {shape})"
        opening = f"p = {state} parameter(0)  i = s32[] get-tuple-element(p), index=0  n = s32[] constant(2)"
        self.callees += [
            f"{name}.test {{ {opening}  ROOT r = pred[] compare(i, n), direction=LE }}",
            f"{name}.body {{ {opening}  x = {shape} get-tuple-element(p),"
            f" index=1  y = {shape} sine(x)  j = s32[] add(i, n)"
            f"  ROOT r = {state} tuple(j, y) }}",
        ]
        start = self.other(state, f"tuple({self.other('s32[]', 'constant(0)')}, {x})")
        return (
            dims,
            f"get-tuple-element({self.other(state, f'while({start}), condition={name}.test, body={name}.body')}),"
            " index=1",
        )


OPERATIONS = (
    "elementwise elementwise select constraint iota broadcast transpose"
    " reverse reshape slice concatenate pad reduce reduce"
    " reduce_window dot dot convolution convolution sort gather scatter call loop"
).split()


def random_module(seed, steps=6):
    rng = random.Random(seed)
    builder = Builder(rng, rng.choice([2, 3, 4, 4, 6, 8]))
    made = [builder.of_shape(builder.sizes(rng.randint(1, 4), 8))]
    while len(made) <= steps:
        x = rng.choice(made[-3:])
        built = getattr(builder, rng.choice(OPERATIONS))(x, builder.values[x])
        if built and len(built[0]) <= 4 and prod(built[0]) < 4000:
            made.append(builder.add(*built))
    root = f"  ROOT result = ({', '.join(f32(builder.values[name]) for name in made)}) tuple({', '.join(made)})"
    return "\n".join(
        [
            f"HloModule random{seed}, num_partitions={builder.devices}",
            HELPERS,
            *builder.callees,
            "ENTRY main {",
            *builder.lines,
            root,
            "}\n",
        ]
    )
