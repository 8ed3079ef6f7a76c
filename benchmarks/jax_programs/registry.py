"""The list of programs, and the meshes and arguments that they share."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
from jax.sharding import AxisType, NamedSharding

AUTO = jax.make_mesh((2, 4), ("data", "model"), axis_types=(AxisType.Auto,) * 2)
EXPLICIT = jax.make_mesh((2, 4), ("data", "model"), axis_types=(AxisType.Explicit,) * 2)


@dataclass(frozen=True, kw_only=True)
class Program:
    trace: Callable[[], jax.stages.Traced]
    mesh: jax.sharding.Mesh | None = None
    platforms: tuple[str, ...] = ("cpu", "cuda", "tpu")  # to lower for; only the CPU compiles
    compiles: bool = True
    dumps_passes: bool = False
    also_gspmd: bool = False


PROGRAMS: dict[str, Program] = {}


def program(**options):
    """Registers a function that returns a traced computation. The options are `Program`'s fields."""

    def register(trace):
        PROGRAMS[trace.__name__] = Program(trace=trace, **options)
        return trace

    return register


def array(*shape, dtype="float32"):
    return jax.ShapeDtypeStruct(shape, dtype)


def sharded(*spec, shape=(16, 32), dtype="float32", memory_kind=None):
    """An argument on the program's mesh."""
    sharding = NamedSharding(jax.sharding.get_mesh(), jax.P(*spec), memory_kind=memory_kind)
    return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)


def traced(function, *arguments, **jit_options):
    return jax.jit(function, **jit_options).trace(*arguments)
