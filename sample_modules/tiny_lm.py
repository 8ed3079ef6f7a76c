"""Compiles a small transformer's training step for a 2x4 mesh, and dumps its HLO. `Mlp` has a wrong constraint.

With JAX, Flax and Optax installed, these commands in the repository's root write the two sample dumps:

    python sample_modules/tiny_lm.py sample_modules/tiny_lm
    python sample_modules/tiny_lm.py sample_modules/tiny_lm_fixed --fixed && gzip -n sample_modules/tiny_lm_fixed/*
"""

import argparse
import pathlib
import sysconfig
import tempfile

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.sharding import AxisType, PartitionSpec as P

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=pathlib.Path, help="where to write the dumps")
parser.add_argument("--fixed", action="store_true", help="keep the MLP's activation sharded")
args = parser.parse_args()

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 8)
jax.set_mesh(jax.make_mesh((2, 4), ("data", "model"), axis_types=(AxisType.Auto,) * 2))
BATCH, LENGTH, VOCAB, WIDTH, HEADS, LAYERS = 16, 1024, 32000, 2048, 16, 12
COLUMNS, ROWS = P(None, "data", "model"), P(None, "model", "data")
SPECS = {"embed": P("model"), "qkv": COLUMNS, "out": ROWS, "up": COLUMNS, "down": ROWS, "head": P("data", "model")}


def dense(features, name):
    return nn.Dense(features, use_bias=False, dtype=jnp.bfloat16, name=name)


class Attention(nn.Module):
    @nn.compact
    def __call__(self, x):
        qkv = dense(3 * WIDTH, "qkv")(x)
        q, k, v = jnp.split(qkv.reshape(BATCH, LENGTH, HEADS, -1), 3, axis=-1)
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * q.shape[-1] ** -0.5
        weights = nn.softmax(jnp.where(jnp.tri(LENGTH, dtype=bool), scores, -1e9))
        mixed = jnp.einsum("bhqk,bkhd->bqhd", weights, v)
        return dense(WIDTH, "out")(mixed.reshape(x.shape))


class Mlp(nn.Module):
    @nn.compact
    def __call__(self, x):
        hidden = nn.relu(dense(4 * WIDTH, "up")(x))
        hidden = jax.lax.with_sharding_constraint(hidden, P("data", None, "model" if args.fixed else None))
        return dense(WIDTH, "down")(hidden)


class Layer(nn.Module):
    @nn.compact
    def __call__(self, x, _):
        x += Attention(name="attention")(nn.RMSNorm(use_scale=False, dtype=x.dtype, name="norm1")(x))
        x += Mlp(name="mlp")(nn.RMSNorm(use_scale=False, dtype=x.dtype, name="norm2")(x))
        return jax.lax.with_sharding_constraint(x, P("data")), None


class TinyLM(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(VOCAB, WIDTH, dtype=jnp.bfloat16, name="embed")(tokens)
        layer = nn.remat(Layer, prevent_cse=False)
        layers = nn.scan(layer, variable_axes={"params": 0}, split_rngs={"params": True}, length=LAYERS)
        x, _ = layers(name="layers")(x, None)
        return dense(VOCAB, "head")(x)


def train_step(params, opt_state, tokens, targets):
    def loss(params):
        logits = TinyLM().apply({"params": params}, tokens).astype(jnp.float32)
        return optax.softmax_cross_entropy(logits, nn.one_hot(targets, VOCAB)).mean()

    value, grads = jax.value_and_grad(loss)(params)
    updates, opt_state = optimizer.update(grads, opt_state)
    return optax.apply_updates(params, updates), opt_state, value


optimizer = optax.sgd(0.01, momentum=0.9)
tokens = jax.ShapeDtypeStruct((BATCH, LENGTH), jnp.int32)
params = jax.eval_shape(TinyLM().init, jax.random.key(0), tokens)["params"]
state = params, jax.eval_shape(optimizer.init, params)
specs = jax.tree.map_with_path(lambda path, _: SPECS[path[-2].key], state)
step = jax.jit(
    train_step, in_shardings=(*specs, P("data"), P("data")), out_shardings=(*specs, P()), donate_argnums=(0, 1)
)
with tempfile.TemporaryDirectory() as dump:
    step.lower(*state, tokens, tokens).compile({"xla_dump_to": dump, "xla_dump_hlo_as_text": True})
    args.folder.mkdir(parents=True, exist_ok=True)
    for file in pathlib.Path(dump).glob("*_optimizations.txt"):
        text = file.read_text().replace(sysconfig.get_path("purelib"), "/site-packages")
        (args.folder / file.name).write_text(text.replace(__file__, "sample_modules/tiny_lm.py"))
