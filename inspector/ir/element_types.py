"""Element types."""

from enum import Flag, auto
from typing import NamedTuple


class Kind(Flag):
    PRED = auto()
    SIGNED = auto()
    UNSIGNED = auto()
    FLOAT = auto()
    COMPLEX = auto()

    INTEGER = SIGNED | UNSIGNED
    INEXACT = FLOAT | COMPLEX
    NUMBER = INTEGER | INEXACT
    ANY = PRED | NUMBER

    def describe(self) -> str:
        """For example "pred or integer"."""
        words = [_KIND_WORDS[kind] for kind in _KIND_WORDS if kind in self]
        if Kind.INTEGER in self:
            words = [w.removeprefix("signed ") for w in words if w != "unsigned integer"]
        return " or ".join(words)


_KIND_WORDS = {
    Kind.PRED: "pred",
    Kind.SIGNED: "signed integer",
    Kind.UNSIGNED: "unsigned integer",
    Kind.FLOAT: "floating-point",
    Kind.COMPLEX: "complex",
}


class ElementType(NamedTuple):
    name: str
    bits: int
    kind: Kind

    def __str__(self) -> str:
        return self.name

    @property
    def is_float(self) -> bool:
        return self.kind is Kind.FLOAT

    @property
    def real_component(self) -> "ElementType":
        return ELEMENT_TYPES[f"f{self.bits // 2}"] if self.kind is Kind.COMPLEX else self


_FLOAT_BITS = {
    4: "f4e2m1fn",
    6: "f6e2m3fn f6e3m2fn",
    8: "f8e3m4 f8e4m3 f8e4m3fn f8e4m3fnuz f8e4m3b11fnuz f8e5m2 f8e5m2fnuz f8e8m0fnu",
    16: "f16 bf16",
    32: "f32",
    64: "f64",
}
_INTEGER_BITS = (1, 2, 4, 8, 16, 32, 64)

ELEMENT_TYPES = {
    element.name: element
    for element in (
        ElementType("pred", 8, Kind.PRED),
        *(ElementType(f"s{bits}", bits, Kind.SIGNED) for bits in _INTEGER_BITS),
        *(ElementType(f"u{bits}", bits, Kind.UNSIGNED) for bits in _INTEGER_BITS),
        *(ElementType(name, bits, Kind.FLOAT) for bits, names in _FLOAT_BITS.items() for name in names.split()),
        ElementType("c64", 64, Kind.COMPLEX),
        ElementType("c128", 128, Kind.COMPLEX),
    )
}

PRED, S32, U32, U64, F32, F64, BF16 = (
    ELEMENT_TYPES[name] for name in ("pred", "s32", "u32", "u64", "f32", "f64", "bf16")
)
COMPLEX_OF = {F32: ELEMENT_TYPES["c64"], F64: ELEMENT_TYPES["c128"]}
