"""Aliases and donors as objects that can be built, queried, verified and serialized."""

from collections.abc import Iterable, Iterator
from typing import Any

from inspector.analysis.memory.alias_checks import (
    SizeFunction,
    effective_aliases,
    end_error,
    input_error,
    input_name,
    size_error,
)
from inspector.base.argument_types import checked
from inspector.base.errors import HloError
from inspector.base.formatting import braced, shortened
from inspector.ir.aliases import Alias, AliasKind, Donor
from inspector.ir.module import Module
from inspector.ir.shape import ProgramShape, Shape, ShapeIndex, subshape

# The proto's two numbers swapped meaning when the kinds were renamed in 2020.
_KIND_OF_NUMBER = {1: AliasKind.MAY, 2: AliasKind.MUST, 0: AliasKind.MUST}
_LEGACY_KIND_OF_NUMBER = {1: AliasKind.USER, 2: AliasKind.SYSTEM, 0: AliasKind.SYSTEM}
_ALIAS_PROTO, _DONOR_PROTO = "HloInputOutputAliasProto", "HloBufferDonorProto"


def _field_names(message: Any) -> list[str]:
    return [field.name for field in message.DESCRIPTOR.fields_by_name["entries"].message_type.fields]


def _serialized(name: str, entries: Iterable[Iterable[object]]) -> bytes:
    """Returns the bytes of a message whose entries have these fields, in the order of their numbers."""
    from inspector.formats.protos.schema import message_class  # protobuf is slow to import

    message = message_class(name)
    return bytes(message(entries=[dict(zip(_field_names(message), entry)) for entry in entries]).SerializeToString())


def _entries(name: str, data: bytes) -> list[list[Any]]:
    from inspector.formats.protos.schema import decoded

    message = decoded(name, data)
    return [[getattr(entry, field) for field in _field_names(message)] for entry in message.entries]


def entry_shapes(module: Module) -> ProgramShape:
    if module.entry_layout is None:
        raise HloError("the entry's shapes are not known, since part of the module could not be read")
    return module.entry_layout


class AliasConfig:
    """Which parts of a result of `output_shape` reuse which parameters. Iterates in the order of the outputs."""

    def __init__(self, output_shape: Shape) -> None:
        self.output_shape = output_shape
        self._aliases: dict[ShapeIndex, Alias] = {}

    @staticmethod
    @checked
    def of(module: Module) -> "AliasConfig":
        """Returns the aliases of the module's header. A wrong one is kept, for `verify` to name."""
        config = AliasConfig(entry_shapes(module).result)
        config._aliases = {alias.output_index: alias for alias in effective_aliases(module.aliases)}
        return config

    def set_up_alias(
        self,
        output_index: Iterable[int],
        parameter: int,
        parameter_index: Iterable[int] = (),
        kind: AliasKind = AliasKind.MAY,
    ) -> None:
        """Adds an alias. Raises `HloError` if the output does not exist or has one; `verify` checks the parameter."""
        if kind not in list(AliasKind):
            raise HloError(f"an alias is may-alias (SYSTEM) or must-alias (USER), not {kind!r}")
        output = self._existing(output_index)
        if parameter < 0:
            raise HloError(f"a parameter number cannot be {parameter}")
        if output in self._aliases:
            raise HloError(f"output {braced(output)} is already aliased to {input_name(self._aliases[output])}")
        self._aliases[output] = Alias(output, parameter, tuple(parameter_index), AliasKind(kind))

    def output_has_alias(self, output_index: Iterable[int]) -> bool:
        """Returns whether the output reuses a parameter."""
        return self._existing(output_index) in self._aliases

    def aliased_parameter(self, output_index: Iterable[int]) -> Alias | None:
        """Returns the output's `Alias`, or None."""
        return self._aliases.get(self._existing(output_index))

    def aliased_output(self, parameter: int, parameter_index: Iterable[int] = ()) -> ShapeIndex | None:
        """Returns the index of the output that reuses this part of the parameter, or None."""
        alias = self._last_of(parameter, parameter_index)
        return alias.output_index if alias else None

    def parameter_alias_kind(self, parameter: int, parameter_index: Iterable[int] = ()) -> AliasKind | None:
        """Returns the kind of the alias on this part of the parameter, or None."""
        alias = self._last_of(parameter, parameter_index)
        return alias.kind if alias else None

    def __iter__(self) -> Iterator[Alias]:
        return iter(sorted(self._aliases.values()))

    def __len__(self) -> int:
        return len(self._aliases)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AliasConfig) and (self.output_shape, self._aliases) == (
            other.output_shape,
            other._aliases,
        )

    def __str__(self) -> str:
        lines = (
            f"  OutputIndex {braced(a.output_index)} is aliased"
            f" (kind={'USER' if a.kind is AliasKind.USER else 'SYSTEM'})"
            f" with parameter {a.parameter} at {braced(a.parameter_index)}:"
            for a in self
        )
        return "\n".join(["HloInputOutputAliasConfig", *lines])

    def verify(self, module: Module, size: SizeFunction = lambda array: array.bytes) -> None:
        """Raises `HloError` for the first alias that does not suit the module's entry."""
        program = entry_shapes(module)
        used = set()
        for alias in self:
            if error := end_error(program, alias) or size_error(program, alias, size):
                raise HloError(error)
            if (alias.parameter, alias.parameter_index) in used:
                raise HloError(f"{input_name(alias)} is aliased to more than one output")
            used.add((alias.parameter, alias.parameter_index))

    def to_proto(self, *, legacy_kinds: bool = False) -> bytes:
        """A serialized `HloInputOutputAliasProto`. With `legacy_kinds`, 1 is USER and 2 is SYSTEM, as until 2020."""
        kinds = _LEGACY_KIND_OF_NUMBER if legacy_kinds else _KIND_OF_NUMBER
        return _serialized(_ALIAS_PROTO, [(*alias[:3], 1 if kinds[1] is alias.kind else 2) for alias in self])

    @staticmethod
    def from_proto(output_shape: Shape, data: bytes, *, legacy_kinds: bool = False) -> "AliasConfig":
        """Returns the config that `to_proto` serialized. Give `legacy_kinds` for bytes from before 2020."""
        config = AliasConfig(output_shape)
        kinds = _LEGACY_KIND_OF_NUMBER if legacy_kinds else _KIND_OF_NUMBER
        for output_index, parameter, parameter_index, number in _entries(_ALIAS_PROTO, data):
            config.set_up_alias(output_index, parameter, parameter_index, kinds.get(number, number))
        return config

    def _existing(self, output_index: Iterable[int]) -> ShapeIndex:
        index = tuple(output_index)
        if subshape(self.output_shape, index) is None:
            raise HloError(f"the output {shortened(self.output_shape.plain)} has no index {braced(index)}")
        return index

    def _last_of(self, parameter: int, parameter_index: Iterable[int]) -> Alias | None:
        wanted = parameter, tuple(parameter_index)
        return max((alias for alias in self._aliases.values() if alias[1:3] == wanted), default=None)


class DonorConfig:
    """The parameters that the caller gives up, tied to no output yet. Iterates in their order."""

    def __init__(self) -> None:
        self._donors: set[Donor] = set()

    @staticmethod
    @checked
    def of(module: Module) -> "DonorConfig":
        """Returns the donors of the module's header."""
        config = DonorConfig()
        config._donors.update(module.donors)
        return config

    def add(self, parameter: int, parameter_index: Iterable[int] = ()) -> None:
        """Makes this part of the parameter a donor."""
        if parameter < 0:
            raise HloError(f"a parameter number cannot be {parameter}")
        self._donors.add(Donor(parameter, tuple(parameter_index)))

    def remove(self, parameter: int, parameter_index: Iterable[int] = ()) -> None:
        """Takes this part of the parameter out of the donors, if it is one."""
        self._donors.discard(Donor(parameter, tuple(parameter_index)))

    def is_donor(self, parameter: int, parameter_index: Iterable[int] = ()) -> bool:
        """Returns whether the caller gives up this part of the parameter."""
        return Donor(parameter, tuple(parameter_index)) in self._donors

    def __iter__(self) -> Iterator[Donor]:
        return iter(sorted(self._donors))

    def __len__(self) -> int:
        return len(self._donors)

    def verify(self, module: Module) -> None:
        """Raises `HloError` for the first donor that is no array of the entry, or is aliased too."""
        program = entry_shapes(module)
        aliased = {Donor(alias.parameter, alias.parameter_index) for alias in module.aliases}
        for donor in self:
            if error := input_error(program, donor):
                raise HloError(error)
            if donor in aliased:
                raise HloError(f"{input_name(donor)} is both a donor and aliased")

    def to_proto(self) -> bytes:
        """A serialized `HloBufferDonorProto`."""
        return _serialized(_DONOR_PROTO, self)

    @staticmethod
    def from_proto(data: bytes) -> "DonorConfig":
        """Returns the config that `to_proto` serialized."""
        config = DonorConfig()
        for parameter, parameter_index in _entries(_DONOR_PROTO, data):
            config.add(parameter, parameter_index)
        return config
