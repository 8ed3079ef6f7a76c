"""The words that enumerated attributes accept."""

_DOT_ALGORITHMS = (
    "any_f8_any_f8_f32 any_f8_any_f8_f32_fast_accum f16_f16_f16 f16_f16_f32 bf16_bf16_bf16"
    " bf16_bf16_f32 bf16_bf16_f32_x3 bf16_bf16_f32_x6 bf16_bf16_f32_x9 tf32_tf32_f32"
    " tf32_tf32_f32_x3 f32_f32_f32 f64_f64_f64"
)
# The words that a key accepts, by key or by "opcode key". Lower-case words are read in any case.
_WORDS = {
    "direction": "EQ NE LT LE GT GE",
    "type": "FLOAT TOTALORDER SIGNED UNSIGNED",
    "order": "PARTIAL TOTAL WEAK",
    "distribution": "rng_uniform rng_normal",
    "rng-bit-generator algorithm": "rng_default rng_three_fry rng_philox",
    "algorithm": "unset " + " ".join(f"dot_{name}" for name in _DOT_ALGORITHMS.split()),
    "shuffle mode": "rotate",
    "mode": "cross_replica cross_partition cross_replica_and_partition flattened_id",
    "convolution_kind": "fprop dgrad wgrad unset",
    "fft_type": "FFT IFFT RFFT IRFFT",
    "transpose_a": "NO_TRANSPOSE TRANSPOSE ADJOINT",
    "kind": "kLoop kInput kOutput kCustom",
    "api_version": "api_version_original api_version_status_returning"
    " api_version_status_returning_unified api_version_typed_ffi",
    "schedule": "schedule_none schedule_earliest schedule_latest",
    "padding_type": "PADDING_VALID PADDING_SAME PADDING_INVALID",
    "operand_precision": "default high highest",
}


def accepted_words(opcode: str, key: str) -> list[str]:
    return _WORDS.get(f"{opcode} {key}", _WORDS[key]).split() if key in _WORDS else []
