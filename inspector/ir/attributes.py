"""Every known attribute with its type, its phrase of the grammar and its default."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from inspector.base.frozen import FrozenDict
from inspector.ir.aliases import Alias, Donor
from inspector.ir.replica_groups import EVERYONE, ReplicaGroups
from inspector.ir.shape import ProgramShape, Shape, ShapeIndex
from inspector.ir.sharding import Sharding
from inspector.ir.window import DimensionLabels, Padding, Range, Window

COMMON_KEYS = frozenset(
    "sharding metadata backend_config frontend_attributes control-predecessors"
    " parameter_replication statistics origin".split()
)
HEADER_KEYS = frozenset(
    "is_scheduled entry_computation_layout input_output_alias buffer_donor replica_count"
    " alias_passthrough_params num_partitions allow_spmd_sharding_propagation_to_parameters"
    " allow_spmd_sharding_propagation_to_output frontend_attributes origin_recovery_table"
    " debug_attributes backend_config".split()
)
COMPUTATION_KEYS = frozenset({"execution_thread", "backend_config"})

PHRASE_OF = {"metadata": "metadata"}  # by key; filled by the declarations in `Attributes`

Value = TypeVar("Value")
Integers: TypeAlias = tuple[int, ...]
Record: TypeAlias = Mapping[str, object]

_REQUIRED: Any = object()
_EMPTY: FrozenDict[str, Any] = FrozenDict()


class Flaw(NamedTuple):
    """What is wrong with an attribute's value."""

    message: str
    offset: int = 0  # into the value's text
    unknown: bool = False  # well formed, but with a part that may be newer than this release
    tolerated: bool = False  # XLA reads it, though it means nothing
    contradictory: bool = False  # spelled as usual but impossible, so that no newer compiler wrote it


class Attribute(NamedTuple):
    key: str
    text: str  # the value as written
    value: object  # what the text means; None if the key is unknown or the text unreadable
    flaw: Flaw | None = None


class Origin(NamedTuple):
    """The value of `origin`."""

    positions: tuple[ShapeIndex, ...] | None  # of its leaves; None for a synthetic call


class _Key(Generic[Value]):
    """Declares an attribute. Reading one that is absent gives its default, or raises `KeyError` if it has none."""

    def __init__(self, phrase: str, default: Value = _REQUIRED, key: str = "") -> None:
        self._phrase = phrase
        self._default = default
        self._key = key

    def __set_name__(self, owner: type, name: str) -> None:
        self._key = self._key or name
        PHRASE_OF[self._key] = self._phrase

    def __get__(self, attributes: dict[str, Any], owner: type) -> Value:
        if attributes is None:
            return self
        value: Value = attributes.get(self._key, self._default)
        if value is _REQUIRED:
            raise KeyError(self._key)
        return value


def _flag(default: bool = False) -> _Key[bool]:
    return _Key("boolean", default)


def _integers() -> _Key[Integers]:
    return _Key("integers", ())


def _word() -> _Key[str]:
    return _Key("word", "")


def _callee() -> _Key[str]:
    return _Key("name", "")


class Attributes(FrozenDict[str, object]):
    """The readable attributes of an instruction, a computation or a module.

    `attributes.dimensions` is typed and knows the default. Indexing and `in` see only what is written.
    """

    __slots__ = ("cache_key", "callees", "metadata", "retired", "written")

    # Of any instruction. `metadata` and `backend_config` stay text; `text/metadata.py` reads them.
    sharding = _Key[Sharding | None]("sharding", None)
    metadata: str  # a slot, since analyses read it of every instruction
    backend_config = _Key[str]("opaque", "")
    frontend_attributes = _Key[Mapping[str, str]]("dictionary", _EMPTY)
    control_predecessors = _Key[tuple[str, ...]]("names", (), key="control-predecessors")
    parameter_replication = _Key[tuple[bool, ...] | None]("booleans", None)
    statistics = _Key[Record]("statistics", _EMPTY)
    origin = _Key[Origin | None]("origin", None)

    # Of a module or a computation
    is_scheduled = _flag()
    entry_computation_layout = _Key[ProgramShape | None]("program", None)
    input_output_alias = _Key[tuple[Alias, ...]]("aliases", ())
    buffer_donor = _Key[tuple[Donor, ...]]("donors", ())
    alias_passthrough_params = _flag()
    replica_count = _Key[int]("integer", 1)
    num_partitions = _Key[int]("integer", 1)
    allow_spmd_sharding_propagation_to_parameters = _Key[tuple[bool, ...]]("booleans", ())
    allow_spmd_sharding_propagation_to_output = _Key[tuple[bool, ...]]("booleans", ())
    origin_recovery_table = _Key[tuple[str, ...]]("recovery", ())
    debug_attributes = _Key[bool]("debugging", False)
    execution_thread = _Key[str]("string", "main")

    # Calls
    to_apply = _callee()
    calls = _callee()
    condition = _callee()
    body = _callee()
    select = _callee()
    scatter = _callee()
    true_computation = _callee()
    false_computation = _callee()
    branch_computations = _Key[tuple[str, ...]]("names", ())
    called_computations = _Key[tuple[str, ...]]("names", ())
    kind = _word()
    is_composite = _flag()
    async_execution_thread = _Key[str]("string", "main")
    output_to_operand_aliasing = _Key[tuple[Alias, ...]]("aliases", ())

    # Custom calls
    custom_call_target = _Key[str]("string", "")
    custom_call_has_side_effect = _flag()
    operand_layout_constraints = _Key[tuple[Shape, ...] | None]("shapes", None)
    api_version = _word()
    schedule = _word()
    padding_type = _word()
    literal = _Key[str]("typed_literal", "")

    # Elementwise operations and sources
    direction = _word()
    type = _word()
    order = _word()
    exponent_bits = _Key[int]("integer")
    mantissa_bits = _Key[int]("integer")
    result_accuracy = _Key[Record]("accuracy", _EMPTY)
    iota_dimension = _Key[int]("integer")
    distribution = _word()
    algorithm = _word()
    delta = _Key[int]("integer")

    # Tuples and data movement
    index = _Key[int]("integer")
    domain = _Key[Record]("domain")
    dimensions = _integers()
    inferred_dimension = _Key[int | None]("integer", None)
    shifts = _integers()
    mode = _word()
    slice = _Key[tuple[Range, ...]]("ranges", ())
    dynamic_slice_sizes = _integers()
    padding = _Key[tuple[Padding, ...]]("padding", ())
    cross_program_prefetch_index = _Key[int | None]("integer", None)

    # Gather and scatter
    slice_sizes = _Key[tuple[int | Integers, ...]]("sizes", ())  # an in-place permute has a list for each slice
    index_vector_dim = _Key[int]("integer")
    offset_dims = _integers()
    collapsed_slice_dims = _integers()
    start_index_map = _integers()
    operand_batching_dims = _integers()
    start_indices_batching_dims = _integers()
    update_window_dims = _integers()
    inserted_window_dims = _integers()
    scatter_dims_to_operand_dims = _integers()
    input_batching_dims = _integers()
    scatter_indices_batching_dims = _integers()
    indices_are_sorted = _flag()
    unique_indices = _flag()

    # Reductions
    window = _Key[Window]("window", ())
    k = _Key[int]("integer")
    largest = _flag(default=True)
    is_stable = _flag()
    num_carries = _Key[int]("integer")
    is_reverse = _flag()
    is_associative = _flag()

    # Linear algebra
    lhs_batch_dims = _integers()
    lhs_contracting_dims = _integers()
    rhs_batch_dims = _integers()
    rhs_contracting_dims = _integers()
    lhs_ragged_dims = _integers()
    rhs_group_dims = _integers()
    operand_precision = _Key[tuple[str, ...]]("words", ())
    sparsity_config = _Key[Record]("sparsity", _EMPTY)
    block_scaling_config = _Key[Record]("block_scaling", _EMPTY)
    dim_labels = _Key[DimensionLabels]("labels")
    feature_group_count = _Key[int]("integer", 1)
    batch_group_count = _Key[int]("integer", 1)
    convolution_kind = _word()
    fft_type = _word()
    fft_length = _integers()
    lower = _flag()
    left_side = _flag()
    unit_diagonal = _flag()
    transpose_a = _word()
    epsilon = _Key[float]("number")
    feature_index = _Key[int]("integer")

    # Communication
    channel_id = _Key[int | None]("integer", None)
    replica_groups = _Key[ReplicaGroups]("groups", EVERYONE)
    source_target_pairs = _Key[tuple[Integers, ...] | None]("pairs", None)
    use_global_device_ids = _flag()
    constrain_layout = _flag()
    has_dynamic_root = _flag()
    is_host_transfer = _flag()
    infeed_config = _Key[str]("string", "")
    outfeed_config = _Key[str]("string", "")
    outfeed_shape = _Key[Shape | None]("shape", None)
    channel_name = _Key[str]("string", "")
    cost_estimate_ns = _Key[int | None]("integer", None)

    def __init__(self, written: Iterable[Attribute] = (), retired: bool = False) -> None:
        self.written = tuple(written)
        self.retired = retired  # a form that XLA has dropped, and that today's table cannot check
        callees: tuple[str, ...] = ()
        cache_key = "retired " if retired else ""
        value: Any
        for key, text, value, flaw in self.written:
            if value is not None:
                _set_item(self, key, value)
                if key in CALLEE_KEYS:
                    callees += (value,) if isinstance(value, str) else value
            if not flaw and (key in UNKEYED or (key in _NUMBERED and _is_serial_number(value))):
                cache_key += f"{key} "
            else:
                cache_key += f"{key}={text} "
        self.callees = callees
        # All that is written, less the values of `UNKEYED` and of serial numbers.
        self.cache_key = sys.intern(cache_key)
        self.metadata = self.get("metadata", "")  # type: ignore[assignment]

    def varied(
        self, channel: str | None, callee: str | None, position: int, others: Sequence[Attribute], first: int
    ) -> "Attributes":
        """Returns a copy with other values, of those that `cache_key` leaves out.

        The positive channel id is written first, the one callee at `position`, and the `others` from `first` on.
        """
        copy = _new_dict(Attributes)
        _update(copy, self)
        copy.retired = self.retired
        copy.cache_key = self.cache_key
        copy.callees = (callee,) if callee else self.callees
        written = [*self.written]
        if channel:
            number = int(channel)
            written[0] = _new_tuple(Attribute, ("channel_id", channel, number, None))
            _set_item(copy, "channel_id", number)
        if callee:
            key = written[position][0]
            written[position] = _new_tuple(Attribute, (key, "%" + callee, callee, None))
            _set_item(copy, key, callee)
        for other in others:
            key, _, value, _ = written[first] = other
            _set_item(copy, key, value)
            first += 1
        copy.metadata = copy.get("metadata", "")  # type: ignore[assignment]
        copy.written = tuple(written)
        return copy

    def __reduce__(self) -> tuple[Any, ...]:
        return Attributes, (self.written, self.retired)

    def text_of(self, key: str) -> str | None:
        """The value as written, readable or not."""
        return next((attribute.text for attribute in self.written if attribute.key == key), None)

    @property
    def unreadable(self) -> frozenset[str]:
        """The known keys whose values could not be read. Their properties give defaults, which must not be trusted."""
        return frozenset(attribute.key for attribute in self.written if attribute.flaw)

    def frontend(self, key: str) -> str | None:
        return self.frontend_attributes.get(key)

    def callees_by_key(self) -> dict[str, tuple[str, ...]]:
        """The names that each attribute calls, in the order written."""
        named = ((key, value) for key, value in self.items() if key in CALLEE_KEYS)
        return {key: value if isinstance(value, tuple) else (str(value),) for key, value in named}


def _is_serial_number(value: Any) -> bool:
    """Whether it is a positive channel id, or only the `chain_id` that the TPU's compiler gives each collective."""
    return value.keys() == {"chain_id"} if isinstance(value, dict) else bool(value > 0)


_set_item = dict.__setitem__
_update = dict.update
_new_dict = dict.__new__
_new_tuple = tuple.__new__  # which takes half the time of calling a `NamedTuple`
_NUMBERED = frozenset({"channel_id", "frontend_attributes"})

CALLEE_KEYS = frozenset(key for key, phrase in PHRASE_OF.items() if phrase in ("name", "names")) - {
    "control-predecessors"
}
# These differ from one instruction to the next, so a key that held their values would seldom be met twice.
UNKEYED = frozenset({"metadata", "backend_config", "control-predecessors", *CALLEE_KEYS})
NO_ATTRIBUTES = Attributes()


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
