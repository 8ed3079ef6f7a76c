"""Training steps in Flax and Optax."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from jax_programs.registry import AUTO, array, program, sharded, traced


class Transformer(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(64, 16, dtype="bfloat16")(tokens)
        x += nn.SelfAttention(2, dtype="bfloat16")(nn.LayerNorm()(x), mask=nn.make_causal_mask(tokens))
        return nn.Dense(64)(nn.gelu(nn.remat(nn.Dense)(32)(x)))


def by_rows(tree):
    """Shards the first dimension of every matrix."""

    def shard(leaf):
        spec = ["model"] if leaf.ndim == 2 and leaf.shape[0] % 4 == 0 else []
        return sharded(*spec, shape=leaf.shape, dtype=leaf.dtype)

    return jax.tree.map(shard, tree)


@program(mesh=AUTO, also_gspmd=True)
def linen_transformer():
    model = Transformer()
    optimizer = optax.chain(optax.clip_by_global_norm(1), optax.adamw(optax.cosine_decay_schedule(0.1, 100)))

    def loss(weights, tokens):
        return optax.softmax_cross_entropy_with_integer_labels(model.apply(weights, tokens), tokens).mean()

    def step(weights, state, tokens):
        updates, state = optimizer.update(jax.grad(loss)(weights, tokens), state, weights)
        return optax.apply_updates(weights, updates), state

    tokens = sharded("data", shape=(4, 8), dtype="int32")
    weights = jax.eval_shape(lambda batch: model.init(jax.random.key(0), batch), tokens)
    state = jax.eval_shape(optimizer.init, weights)
    return traced(step, by_rows(weights), by_rows(state), tokens, donate_argnums=(0, 1))


@program(mesh=AUTO)
def nnx_convolutional():
    from flax import nnx  # it uses JAX's private names, so may fail to import with the newest JAX

    def build():
        rngs = nnx.Rngs(0)
        model = nnx.Sequential(
            nnx.Conv(3, 8, (3, 3), rngs=rngs),
            nnx.BatchNorm(8, rngs=rngs),
            nnx.Dropout(0.1, rngs=rngs),
            nnx.Linear(8, 4, rngs=rngs),
        )
        return model, nnx.Optimizer(model, optax.adafactor(0.1), wrt=nnx.Param)

    structure, state = nnx.split(nnx.eval_shape(build))

    def step(state, images):
        model, optimizer = nnx.merge(structure, state)
        optimizer.update(model, nnx.grad(lambda model: jnp.square(model(images)).mean())(model))
        return nnx.state((model, optimizer))

    return traced(step, state, sharded("data", shape=(4, 8, 8, 3)), donate_argnums=0)


@program()
def attention():
    def loss(query, key):
        return jax.nn.dot_product_attention(query, key, key, is_causal=True, local_window_size=4).sum()

    return traced(jax.grad(loss), array(2, 8, 4, 16, dtype="bfloat16"), array(2, 8, 2, 16, dtype="bfloat16"))
