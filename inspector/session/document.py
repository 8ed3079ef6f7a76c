"""A module with all that has been worked out about it. Reports and panels are built from one."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from inspector.base.errors import HloError
from inspector.base.formatting import plural
from inspector.index.dependence import cycle_members
from inspector.index.devices.annotations import awaits_partitioning, device_count, partitioned_reason, sharded_sites
from inspector.index.devices.mesh_axes import named_mesh
from inspector.index.devices.participants import device_total
from inspector.index.devices.sharded_arrays import ArraySharding, array_shardings
from inspector.index.module_index import ModuleIndex
from inspector.ir.devices import Mesh
from inspector.ir.module import Computation, Instruction, Module, Site
from inspector.ir.opcodes import COLLECTIVE_KIND
from inspector.ir.sharding import Sharding
from inspector.ir.source import Span
from inspector.ir.traits import meant_opcode
from inspector.text.editing import edit_of
from inspector.verify.context import Options
from inspector.verify.diagnostics import Diagnostic, Severity
from inspector.verify.engine import Verifier, VerifyResult
from inspector.verify.provenance import is_excerpt

if TYPE_CHECKING:
    from inspector.advice.registry import Advice
    from inspector.analysis.collectives.collectives import Traffic
    from inspector.analysis.cost.chip import Chip
    from inspector.analysis.cost.cost import Cost
    from inspector.analysis.memory.liveness import MemoryEstimate
    from inspector.analysis.outline.tree import Outline
    from inspector.analysis.timing.timeline import Timeline
    from inspector.partition.partitioner import Partitioned
    from inspector.sharding.local_program import Partitioning


class LoadOptions(NamedTuple):
    """What the user has said about how to take the module."""

    options: Options = Options()
    mesh: Mesh | None = None
    shapes: str | None = None  # "global" or "local"
    chip: "Chip | None" = None


class Document:
    def __init__(
        self,
        module: Module,
        load_options: LoadOptions = LoadOptions(),
        verifier: Verifier | None = None,
        modules_in_file: int = 1,
        index: ModuleIndex | None = None,
    ) -> None:
        self.module = module
        self.load_options = load_options
        self.modules_in_file = modules_in_file
        self._index = index or ModuleIndex(module)
        self._verifier = verifier or Verifier(load_options.options)
        self._verified_as: Document | None = None  # one with the same module and the same options for the verifier

    def with_text(self, span: Span, text: str) -> "Document":
        """The document after an edit. Its verifier checks only what the edit touched."""
        module, revision = edit_of(self.module, span, text)
        return Document(
            module,
            self.load_options,
            verifier=self._verifier.after_edit(revision),
            modules_in_file=self.modules_in_file,
            index=self._index.after_edit(module),
        )

    def share_verifier(self, other: "Document") -> None:
        """Spares the checks of the computations that another version has too, if the options are the same."""
        if self.load_options.options == other.load_options.options:
            self._verifier = other._verifier

    def with_options(self, load_options: LoadOptions) -> "Document":
        """Returns the same module taken in another way. It shares all the work that the options do not change."""
        document = Document(self.module, load_options, modules_in_file=self.modules_in_file, index=self._index)
        if load_options.options == self.load_options.options:
            document._verifier, document._verified_as = self._verifier, self._verified_as or self
        return document

    @cached_property
    def index(self) -> ModuleIndex:
        """The module's index. For a chosen chip, it counts what the CPU's compiler widened at its own width."""
        if self.load_options.chip is None or self.verification.is_broken:
            return self._index
        from inspector.chips.other_backend import as_on_chip

        return as_on_chip(self._index, self.load_options.chip)

    @property
    def for_chip(self) -> "Document":
        """The document that has the chosen chip's figures: the first stage if this one is for another backend."""
        return self._stand_in or self  # keeping `self` would be a cycle, which is not freed at once

    @cached_property
    def _stand_in(self) -> "Document | None":
        if self.load_options.chip is None or self.verification.is_broken:
            return None
        from inspector.chips.other_backend import stand_in

        first = stand_in(self._index, self.load_options.chip)
        return Document(first.module, self.load_options._replace(shapes=None), index=first) if first else None

    @cached_property
    def earliest(self) -> "Document | None":
        """The stage that the compiler was given, if that is another file of the same dump and has no errors."""
        index = self._index.earliest
        if index is None:
            return None
        return Document(index.module, self.load_options._replace(shapes=None), index=index)

    def prepare(self) -> None:
        """Works out what every view needs, so that a UI can do it in the background."""
        _ = self.marks, self.on_cycles, self.index.parent, self.module.source.file_lines, self.devices, self.mesh

    @cached_property
    def verification(self) -> VerifyResult:
        if self._verified_as:
            return self._verified_as.verification
        return self._verifier.verify(self.module, self._index)

    def require_valid(self, work: str) -> ModuleIndex:
        """The index, for work that cannot be done on a wrong program. Raises `Unsound` if it is one."""
        if not self.verification.is_broken:
            return self.index
        errors = [d for d in self.verification.diagnostics if d.severity is Severity.ERROR]
        if not errors and is_excerpt(self.module):
            raise Unsound(f"{work} needs a whole module, and this is an excerpt")
        found = "errors that are ignored"
        if errors:
            found = f"{plural(len(errors), 'error')}, the first at line {errors[0].line}"
            if self.module.conversion:
                found += " of the converted text"
        raise Unsound(f"{work} needs a module without errors, and this has {found}")

    def site_of(self, diagnostic: Diagnostic) -> Site | None:
        """Its instruction, or else the first of its computation."""
        computation = self.module.by_name.get(diagnostic.computation or "")
        if computation is None:
            return None
        return Site(computation, computation.by_name.get(diagnostic.instruction or "", computation.instructions[0]))

    def site_named(self, computation: str, instruction: str) -> Site:
        return Site(self.module.by_name[computation], self.module.by_name[computation].by_name[instruction])

    @cached_property
    def marks(self) -> dict[Instruction | Computation | None, list[Diagnostic]]:
        """The diagnostics by what they are on, gravest first. None is the header."""
        found: dict[Instruction | Computation | None, list[Diagnostic]] = {}
        for diagnostic in sorted(self.verification.diagnostics, key=lambda d: list(Severity).index(d.severity)):
            place: Instruction | Computation | None = None
            if site := self.site_of(diagnostic):
                place = site.instruction if diagnostic.instruction else site.computation
            found.setdefault(place, []).append(diagnostic)
        return found

    @cached_property
    def faulty(self) -> list[Instruction]:
        return [
            at
            for at, found in self.marks.items()
            if isinstance(at, Instruction) and found[0].severity is Severity.ERROR
        ]

    @cached_property
    def on_cycles(self) -> set[Instruction]:
        return {inst for computation in self.module.computations for inst in cycle_members(computation)}

    @cached_property
    def devices(self) -> int:
        """How many devices the shardings spread over."""
        return self.load_options.options.devices or device_count(self.module)

    @cached_property
    def total_devices(self) -> int:
        return device_total(self.index, self.devices)

    @property
    def outline(self) -> "Outline":
        from inspector.analysis.outline.tree import outline_of

        return outline_of(self.require_valid("The outline"), self.load_options.mesh, self.chip)

    @cached_property
    def mesh(self) -> Mesh | None:
        """The mesh, if the user's own names for its axes are known."""
        return self.load_options.mesh or named_mesh(self.index)

    @cached_property
    def chip(self) -> "Chip | None":
        """The user's choice, or else the one that the profile or the dump folder names, whose `note` says so."""
        from inspector.chips.choice import chip_for

        return chip_for(self._index, self.load_options.chip)

    @property
    def shapes_are_local(self) -> bool:
        return (
            self.load_options.shapes == "local" if self.load_options.shapes else bool(partitioned_reason(self.module))
        )

    @cached_property
    def sharded_arrays(self) -> list[tuple[Site, ArraySharding]]:
        are_local = self.shapes_are_local
        return [
            (site, array)
            for site, sharding in sharded_sites(self.module)
            for array in array_shardings(site, sharding, are_local, self.devices)
        ]

    @property
    def has_collectives(self) -> bool:
        calls = map(meant_opcode, self.index.by_opcode.get("custom-call", ()))
        return not COLLECTIVE_KIND.keys().isdisjoint([*self.index.by_opcode, *calls])

    def inferred_sharding(self, inst: Instruction) -> Sharding | None:
        """The sharding that propagation gives an array, in the first call of its computation."""
        from inspector.sharding.local_program import inferred_sharding

        if self.verification.is_broken or not self.awaits_partitioning:
            return None
        return inferred_sharding(self.index, inst)

    @cached_property
    def awaits_partitioning(self) -> bool:
        return awaits_partitioning(self.module)

    @property
    def traffic(self) -> "Traffic":
        from inspector.analysis.collectives.collectives import traffic_of

        return traffic_of(self.index, self.load_options.mesh)

    @cached_property
    def memory(self) -> "MemoryEstimate":
        from inspector.analysis.memory.liveness import memory_of

        return memory_of(self.require_valid("The memory estimate"))

    @property
    def cost(self) -> "Cost":
        from inspector.analysis.timing.prediction import timed_cost

        return timed_cost(self.require_valid("The cost"), self.chip, self.load_options.mesh)

    @property
    def timeline(self) -> "Timeline":
        from inspector.analysis.timing.timeline import timeline_of

        return timeline_of(self.require_valid("The timeline"), self.chip, self.load_options.mesh)

    @property
    def advice(self) -> "list[Advice]":
        return [one for one in self.all_advice if not one.is_minor]

    @property
    def all_advice(self) -> "list[Advice]":
        from inspector.advice.ranking import all_advice_of

        options = self.load_options
        return all_advice_of(self.require_valid("Advice"), self.chip, options.mesh, options.options.ignore)

    @property
    def needs_forecast(self) -> bool:
        """Whether its shardings have yet to be turned into collectives."""
        if self.shapes_are_local:
            return False
        return self.awaits_partitioning or (bool(self.sharded_arrays) and not self.traffic.collectives)

    @cached_property
    def forecast(self) -> "Traffic":
        """The collectives that partitioning will give. Raises `HloError` with the reason if that cannot be told."""
        from inspector.analysis.collectives.forecast import forecast_of

        return forecast_of(self.partitioning, self.load_options.mesh)

    @cached_property
    def partitioning(self) -> "Partitioning":
        from inspector.sharding.obstacles import checked_partitioning

        return checked_partitioning(self.require_valid("A forecast"), self.load_options.options.devices)

    @cached_property
    def partitioned(self) -> "Partitioned":
        from inspector.partition.partitioner import partition_module

        return partition_module(self.module, self.load_options.options.devices)


class Unsound(HloError):
    """The module has errors that this work cannot see past."""
