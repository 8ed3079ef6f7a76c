"""Operations and element types, on one device."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import sparse

from jax_programs.registry import array, program, traced

SQUARE = array(8, 8)
MATMUL = (((1,), (0,)), ((), ()))


@program()
def elementwise():
    names = """acos acosh asin asinh atan atanh cosh sinh tan cbrt erf erfc erf_inv exp2 expm1 log1p log2 logistic
        lgamma digamma bessel_i0e sinpi cospi exp2m1 log2p1 one_minus_square round sign is_finite""".split()

    def step(x, n):
        floats = [lax.fma(x, x, x), lax.nextafter(x, -x), lax.igamma(x, x), lax.reduce_precision(x, 5, 3)]
        integers = [lax.mulhi(n, n), lax.clz(n), lax.population_count(n), n >> 2, n % 3]
        return [getattr(lax, name)(x) for name in names], floats, integers, lax.polynomial(x, [1.0, 2.0, 3.0])

    return traced(step, array(8), array(8, dtype="int32"))


@program()
def result_accuracy():
    def step(x):
        return lax.exp(x, accuracy=lax.Tolerance(atol=1e-5, ulps=2)), lax.tanh(x, accuracy=lax.AccuracyMode.HIGHEST)

    return traced(step, SQUARE)


@program()
def narrow_floats():
    types = """float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e4m3b11fnuz float8_e3m4 float8_e4m3
        float8_e8m0fnu float4_e2m1fn bfloat16 float16""".split()

    def step(x):
        product = jnp.dot(x.astype("float8_e4m3fn"), x.astype("float8_e5m2").astype("float8_e4m3fn"))
        return product, [x.astype(name) * jnp.arange(1, 9).astype(name) for name in types]

    return traced(step, SQUARE)


@program()
def narrow_integers():
    def step(x, packed):
        widened = lax.dot(x, x, preferred_element_type="int32")
        return widened, lax.bitcast_convert_type(x, "uint4"), packed.astype("int8"), x.astype("int2"), x.astype("uint2")

    return traced(step, array(8, 8, dtype="int8"), array(7, dtype="int4"))


@program()
def complex_and_fft():
    def step(x):
        z = lax.complex(x, x) * jnp.array(1 - 2j)
        return jnp.fft.irfft2(jnp.fft.rfft2(x)), jnp.fft.ifftn(z @ z.conj()), abs(z), jnp.angle(jnp.sqrt(z))

    return traced(step, SQUARE)


@program()
def linear_algebra():
    def step(x):
        linalg = jnp.linalg
        return linalg.cholesky(x), linalg.qr(x), linalg.svd(x), linalg.eigh(x), linalg.solve(x, x), linalg.slogdet(x)

    return traced(step, array(2, 4, 4))


@program()
def sorting():
    def step(x):
        return jnp.argsort(x, 0), lax.sort((x, -x), num_keys=2), lax.top_k(x, 3), lax.approx_max_k(x, 2), x.argmin(1)

    return traced(step, array(8, 256))


@program()
def random_numbers():
    def step(seed):
        normals = [jax.random.normal(jax.random.key(seed, impl=kind), (8,)) for kind in ("threefry2x32", "rbg")]
        return normals, jax.random.permutation(jax.random.key(seed), 8), lax.rng_uniform(0.0, 1.0, (4,))

    return traced(step, array(dtype="uint32"))


@program()
def gather_and_scatter():
    def step(x, rows):
        batched = jax.vmap(lambda row, i: row.at[i].max(row[i - 1]))(x, rows)
        return batched, jnp.take_along_axis(x, rows[:, None], 1), x.at[rows, 1:3].set(0, mode="drop"), x[:0]

    return traced(step, SQUARE, array(8, dtype="int32"))


@program()
def convolutions():
    def loss(image, kernel):
        image = lax.conv_general_dilated(image, kernel, (2, 1), "SAME", rhs_dilation=(1, 2), feature_group_count=2)
        return lax.reduce_window(image, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "SAME").sum()

    return traced(jax.grad(loss, (0, 1)), array(2, 4, 9, 9), array(6, 2, 3, 3))


@program()
def dot_algorithms():
    presets = ["F32_F32_F32", "BF16_BF16_F32", "F16_F16_F16", "highest"]
    return traced(lambda x: [jnp.dot(x, x, precision=preset) for preset in presets], SQUARE)


@program(platforms=("cuda",), compiles=False)
def gpu_dot_algorithms():
    presets = ["TF32_TF32_F32_X3", "BF16_BF16_F32_X6", "BF16_BF16_F32_X9"]
    return traced(lambda x: [jnp.dot(x, x, precision=preset) for preset in presets], SQUARE)


@program()
def ragged_dot():
    gradient = jax.value_and_grad(lambda x, w, sizes: lax.ragged_dot(x, w, sizes).sum(), (0, 1))
    return traced(gradient, array(16, 8), array(3, 8, 4), array(3, dtype="int32"))


@program()
def scaled_dot():
    def step(x, scale):
        return lax.scaled_dot(x, x.T, lhs_scale=scale, rhs_scale=scale.T, preferred_element_type="bfloat16")

    return traced(step, array(8, 64, dtype="float8_e4m3fn"), array(8, 2, dtype="float8_e8m0fnu"))


@program(compiles=False)
def block_scaled_dot():
    def step(x, w, scale):
        return lax.dot_general_ext(x, w, MATMUL, lhs_block_scaling=lax.BlockScaling(scale))

    return traced(
        step, array(8, 64, dtype="float8_e4m3fn"), array(64, 4, dtype="bfloat16"), array(8, 2, dtype="float8_e8m0fnu")
    )


@program(compiles=False)
def structured_sparse_dot():
    def step(x, w, indices):
        return lax.dot_general_ext(x, w, MATMUL, rhs_sparsity=lax.StructuredSparsity(indices, 1, 4))

    return traced(step, array(8, 64, dtype="bfloat16"), array(16, 4, dtype="bfloat16"), array(16, 4, dtype="int32"))


@program()
def sparse_matrix():
    return traced(lambda x: sparse.BCOO.fromdense(x, nse=6) @ x, SQUARE)
