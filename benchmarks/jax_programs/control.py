"""Control flow, state, memory, and hints to the compiler."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jax.experimental import checkify, layout, overlap, pallas as pl, xla_metadata
from jax.experimental.compute_on import compute_on
from jax.experimental.scheduling_groups import scheduling_group

from jax_programs.registry import array, program, traced

SQUARE = array(8, 8)


@program(dumps_passes=True)
def loops_and_branches():
    def step(x, n):
        x = lax.while_loop(lambda y: y.sum() < 9, lambda y: y * 2, x)
        x = lax.fori_loop(0, n, lambda i, y: lax.switch(i, [jnp.sin, jnp.cos, jnp.transpose], y), x)
        x = lax.cond(n > 2, lambda: x @ x, lambda: x)
        return lax.scan(lambda total, row: (total + row, total), x[0], x, reverse=True, unroll=3)

    return traced(step, SQUARE, array(dtype="int32"))


@program()
def tiled_loop():
    def step(x):
        def body(row, column, result):
            return lax.block_update(result, lax.block_slice(x, (4, 4), (row, column)) * 2, (row, column))

        return lax.nd_loop((2, 2), body, lax.empty(x.shape, x.dtype))

    return traced(step, SQUARE)


def layers_gradient(policy):
    def layer(x, w):
        return jnp.sin(checkpoint_name(jnp.tanh(x @ w), "hidden")), None

    def loss(weights, x):
        return lax.scan(jax.checkpoint(layer, policy=policy), x, weights)[0].sum()

    return traced(jax.grad(loss), array(3, 8, 8), SQUARE)


@program()
def remat():
    return layers_gradient(jax.checkpoint_policies.dots_saveable)


@program()
def offload():
    return layers_gradient(
        jax.checkpoint_policies.save_and_offload_only_these_names(
            names_which_can_be_saved=[],
            names_which_can_be_offloaded=["hidden"],
            offload_src="device",
            offload_dst="pinned_host",
        )
    )


@program()
def refs():
    def step(state, x):
        scratch = jax.new_ref(x)
        lax.fori_loop(0, 8, lambda i, _: jax.ref.addupdate(scratch, i, state[i]), None)
        state[...] += 1
        return jax.freeze(scratch)

    return traced(step, jax.new_ref(jnp.zeros((8, 8))), SQUARE)


@program()
def pinned_ref():
    def step(x):
        return jax.freeze(jax.new_ref(x * 2, pin=True))

    return traced(step, SQUARE)


@program()
def donation():
    def step(cache, row, unused, n):
        return lax.dynamic_update_slice(cache, row, (n, 0)), unused.sum()

    return traced(step, SQUARE, array(1, 8), array(5), array(dtype="int32"), donate_argnums=(0, 2))


@program()
def composite():
    scaled = lax.composite(lambda x, *, factor: jnp.tanh(x) * factor, name="example.scaled", version=2)
    return traced(lambda x: scaled(x, factor=1.5), SQUARE)


@program()
def compute_on_host():
    on_host = compute_on(lambda x: x @ x, compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)
    return traced(lambda x: on_host(x + 1) * 2, SQUARE)


@program()
def metadata_and_scheduling():
    def step(x):
        with xla_metadata.set_xla_metadata(note='a "quoted" {brace', count=3), jax.named_scope("scope {é"):
            x = jnp.sin(x)
        x = xla_metadata.xla_metadata_call(jnp.cos, inlineable="false")(x)
        return scheduling_group("1")(lambda y: y @ y)(xla_metadata.set_xla_metadata(x, tag="value"))

    return traced(step, SQUARE)


@program()
def must_fuse():
    return traced(xla_metadata.must_fuse_call("1")(lambda x: jnp.sin(x) + x), SQUARE)


@program()
def program_order():
    return traced(overlap.program_order(lambda x, y: (jnp.sin(x), y @ y), enforce=True), SQUARE, SQUARE)


@program()
def barriers():
    def step(x):
        lax.dce_sink(x * 3)
        y, z = lax.optimization_barrier((x + 1, x.T))
        return lax.platform_dependent(y * z, cpu=jnp.sin, default=jnp.cos)

    return traced(step, SQUARE)


@program()
def layouts():
    def step(x):
        return layout.with_layout_constraint(x @ x, layout.Layout((1, 0))) + 1

    transposed = layout.Format(layout.Layout((1, 0)), jax.sharding.make_single_device_sharding(jax.devices()[0]))
    return traced(step, SQUARE, in_shardings=transposed, out_shardings=transposed)


@program(compiles=False)
def foreign_function():
    call = jax.ffi.ffi_call(
        "example_kernel",
        (SQUARE, array(8)),
        has_side_effect=True,
        input_layouts=[(1, 0)],
        output_layouts=[(1, 0), (0,)],
        input_output_aliases={0: 0},
    )
    return traced(lambda x: call(x, epsilon=0.5, mode='a "b" }', nested={"size": 3}), SQUARE)


@program()
def checked_indexing():
    checked = checkify.checkify(lambda x, i: jnp.log(x[i]) / i, errors=checkify.all_checks)
    return traced(checked, SQUARE, array(dtype="int32"))


def pallas_double(**options):
    def kernel(source, result):
        result[...] = source[...] * 2 + pl.program_id(0)

    block = pl.BlockSpec((8, 128), lambda i: (i, 0))
    call = pl.pallas_call(kernel, array(32, 128), grid=(4,), in_specs=[block], out_specs=block, **options)
    return traced(call, array(32, 128))


@program()
def pallas_interpreted():
    return pallas_double(interpret=True)


@program(platforms=("tpu",), compiles=False)
def pallas_kernel():
    return pallas_double(input_output_aliases={0: 0})


@program(platforms=())  # only compiling resolves the sizes, and HLO cannot spell them
def symbolic_shapes():
    rows = jax.export.symbolic_shape("rows, 8")
    function = jax.jit(lambda x: jnp.concatenate([x, x]).reshape(-1) / x.shape[0])
    return traced(jax.export.export(function)(array(*rows)).call, SQUARE)
