"""Input that is not HLO text, once it has been turned into HLO text."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from inspector.ir.measured import Measured
    from inspector.ir.reserved import Reserved

EVERY_MODULE = "*"  # asks a converter for all of a file's modules. None asks for the default one alone.
# Header attributes that only text holds.
COMPILER_OPTIONS = frozenset(
    {"allow_spmd_sharding_propagation_to_parameters", "allow_spmd_sharding_propagation_to_output"}
)


class Conversion(NamedTuple):
    """What is known of a module beyond the text that it was converted to."""

    origin: str  # completes "converted from": "a proto", "a profile", "StableHLO"
    unknown_header: frozenset[str] = frozenset()  # header attributes that the format cannot hold
    notes: tuple[str, ...] = ()  # what was left out, such as fields newer than our schema
    other_modules: tuple[str, ...] = ()  # the rest of the file's, as they are offered to the user
    reserved: "Reserved | None" = None
    program_id: str = ""  # in a profile


class Converted(NamedTuple):
    text: str  # of one module
    conversion: Conversion
    measured: "Measured | None" = None
