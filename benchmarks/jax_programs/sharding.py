"""Programs on a mesh of eight devices."""

import jax
import jax.numpy as jnp
from jax import P, lax
from jax._src.lax import parallel  # asynchronous and point-to-point collectives have no public name
from jax.experimental import io_callback
from jax.experimental.custom_partitioning import custom_partitioning

from jax_programs.registry import AUTO, EXPLICIT, array, program, sharded, traced

BOTH = P("data", "model")
RING = [(device, (device + 1) % 4) for device in range(4)]


def per_device(function, out_specs=BOTH, **options):
    return jax.shard_map(function, in_specs=BOTH, out_specs=out_specs, **options)


@program(mesh=AUTO, also_gspmd=True, dumps_passes=True)
def sharded_gradient():
    def loss(w, x):
        hidden = lax.with_sharding_constraint(jnp.tanh(x @ w), P("data", P.UNCONSTRAINED))
        return (hidden @ w.T).sum()

    return traced(jax.value_and_grad(loss), sharded("data", "model", shape=(32, 64)), sharded("data"))


@program(mesh=AUTO, also_gspmd=True, platforms=("cpu",))
def debug_print():
    def step(x):
        jax.debug.print("sum {}", x.sum())
        return lax.scan(lambda total, row: (total + row, jax.debug.print("{}", row)), x[0], x)[0]

    return traced(step, sharded("data", "model"))


@program(mesh=AUTO, also_gspmd=True, platforms=("cpu",))
def callbacks():
    def step(x):
        y = jax.pure_callback(lambda value: value, array(16, 32), x)
        return io_callback(lambda value: value, array(16, 32), y * 2, ordered=True) + x

    return traced(step, sharded("data", "model"))


@program(mesh=EXPLICIT, platforms=("cpu",))
def print_per_device():
    def step(x):
        jax.debug.print("{} {}", lax.axis_index("data"), x)
        return x + 1

    return traced(per_device(step), sharded("data", "model"))


@program(mesh=AUTO, also_gspmd=True, dumps_passes=True)
def manual_collectives():
    def step(x):
        x = lax.psum_scatter(lax.all_gather(x, "model", tiled=True), "model", tiled=True)
        x = lax.all_to_all(lax.ppermute(x, "model", RING), "data", 0, 1, tiled=True)
        return x + lax.pmax(x, "data") + lax.psum(x, ("data", "model")) + lax.axis_index("model")

    return traced(per_device(step), sharded("data", "model"))


@program(mesh=AUTO, also_gspmd=True)
def partly_manual():
    def step(x):
        return lax.psum(lax.with_sharding_constraint(x @ x.T, P("model")), "data")

    mapped = jax.shard_map(step, in_specs=P("data"), out_specs=P(), axis_names={"data"})
    return traced(jax.grad(lambda x: mapped(x).sum()), sharded("data", "model"))


@program(mesh=EXPLICIT)
def nested_manual():
    inner = jax.shard_map(
        lambda x: lax.psum(x, "model"), in_specs=P(None, "model"), out_specs=P(), axis_names={"model"}
    )
    outer = jax.shard_map(inner, in_specs=P("data"), out_specs=P("data"), axis_names={"data"})
    return traced(outer, sharded("data", "model"))


@program(mesh=AUTO)
def pipeline():
    def stage(x, _):
        return lax.ppermute(jnp.tanh(x @ x), "model", RING), x.sum()

    mapped = per_device(lambda x: lax.scan(stage, x, length=4)[0])
    return traced(jax.grad(lambda x: mapped(x).sum()), sharded("data", "model"))


@program(mesh=EXPLICIT)
def asynchronous_collectives():
    def step(x):
        gathered = parallel.all_gather_start(x, "model", tiled=True).done()
        x = lax.psum_scatter_start(gathered, "model", tiled=True).done()
        x = parallel.ppermute_start(x, "model", RING).done()
        x = parallel.all_to_all_start(x, "data", 0, 1, tiled=True).done()
        return x + parallel.psum_start(x, "data").done()

    return traced(per_device(step), sharded("data", "model"))


@program(mesh=AUTO, platforms=("cuda",), compiles=False)
def point_to_point():
    def step(x):
        token = parallel.psend(x, ("model",), RING[:3])
        received = parallel.precv(token, array(*x.shape), ("model",), RING[:3])
        return lax.pbroadcast(received, ("model",), 0)

    return traced(per_device(step, check_vma=False), sharded("data", "model"))


@program(mesh=AUTO, compiles=False)
def ragged_all_to_all():
    def step(x):
        offsets, sizes = jnp.arange(4), jnp.ones(4, "int32")
        return lax.ragged_all_to_all(x, jnp.zeros_like(x), offsets, sizes, offsets, sizes, axis_name="model")

    return traced(per_device(step, check_vma=False), sharded("data", "model"))


@program(mesh=EXPLICIT)
def reshard():
    def step(x):
        x = jax.reshard(jax.reshard(x, P("model", "data")) * 2, P(("model", "data")))
        return jax.sharding.auto_axes(lambda y: y.reshape(32, 16), out_sharding=P(None, "data"))(x)

    return traced(step, sharded("data", "model"))


@program(mesh=EXPLICIT, dumps_passes=True)
def unreduced():
    def step(x, w):
        partial = jnp.dot(x, w, out_sharding=P("data", None, unreduced={"model"}))
        return partial, jax.reshard(partial + partial, BOTH)

    return traced(step, sharded("data", "model"), sharded("model", shape=(32, 8)))


@program(mesh=EXPLICIT)
def reduced_gradient():
    def loss(w, batches):
        w = jax.reshard(w, P(reduced={"data"}))
        return lax.map(lambda x: jnp.tanh(x @ w).sum(), batches).sum()

    return traced(jax.grad(loss), sharded(shape=(32, 8)), sharded(None, "data", shape=(3, 16, 32)))


@program(mesh=AUTO, also_gspmd=True)
def halos_and_uneven_shards():
    def step(x):
        x = lax.with_sharding_constraint(jnp.pad(jnp.roll(x, 3, 1)[1:, 2:], 2), BOTH)
        smooth = lax.conv(x[None, None], jnp.ones((1, 1, 3, 3)), (1, 1), "SAME")[0, 0]
        return jnp.concatenate([smooth[::-1], jnp.cumsum(x, 1)]).reshape(-1)

    return traced(step, sharded("data", "model"))


@program(mesh=AUTO, also_gspmd=True)
def sharded_indexing():
    def step(table, rows):
        picked = table[rows]
        return table.at[rows].add(picked), jnp.sort(picked, 1), lax.top_k(table, 2), jnp.fft.fft(table)

    return traced(step, sharded("data", "model"), sharded("data", shape=(8,), dtype="int32"))


@program(mesh=AUTO, also_gspmd=True)
def sharded_donation():
    return traced(
        lambda x, y, unused: (x + y, y.T, unused.sum()),
        *[sharded("data", "model")] * 3,
        donate_argnums=(0, 1, 2),
        out_shardings=(BOTH, None, None),
    )


@program(mesh=AUTO)
def memory_kinds():
    def step(x):
        return jax.device_put(jax.device_put(x, jax.memory.Space.Device) * 2, jax.memory.Space.Host)

    on_host = sharded("data", memory_kind="pinned_host")
    return traced(step, on_host, out_shardings=on_host.sharding)


@program(mesh=AUTO, platforms=("cpu",))
def custom_partitioned():
    def partition(mesh, operands, result):
        return mesh, jnp.sin, result.sharding, (result.sharding,)

    sine = custom_partitioning(lambda x: jnp.sin(x))
    sine.def_partition(partition, sharding_rule="i j -> i j")
    return traced(lambda x: sine(x) + 1, sharded("data", "model"))


@program(mesh=AUTO)
def sharded_random():
    def step(seed, x):
        keys = jax.random.split(jax.random.key(seed), 8)
        return lax.with_sharding_constraint(keys, P("model")), x * jax.random.bernoulli(keys[0], 0.5, x.shape)

    return traced(step, array(dtype="uint32"), sharded("data", "model"))


@program()
def pmap():
    groups = [[0, 2, 4, 6], [1, 3, 5, 7]]
    return traced(jax.pmap(lambda x: x / lax.all_gather(x, "i", axis_index_groups=groups), "i"), array(8, 4))
