"""The names of the public API, gathered from the layers that define them. `X as X` exports one to type checkers."""

from enum import Enum

from inspector.advice.registry import Advice as Advice
from inspector.advice.saving import Saving as Saving
from inspector.analysis.collectives import channels as _channels
from inspector.analysis.collectives.cause import Cause as Cause, CauseKind as CauseKind
from inspector.analysis.collectives.channels import Channel as Channel
from inspector.analysis.collectives.collectives import Collective as Collective
from inspector.analysis.collectives.overlap import Overlap as Overlap
from inspector.analysis.cost.chip import Chip as Chip
from inspector.analysis.cost.cost import (
    AxisCost as AxisCost,
    Cost as Cost,
    CostTotal as CostTotal,
    InstructionCost as InstructionCost,
    Uncounted as Uncounted,
)
from inspector.analysis.cost.measured import InstructionTime as InstructionTime, StepTime as StepTime
from inspector.analysis.cost.roofline import Resource as Resource, Seconds as Seconds
from inspector.analysis.cpu_tasks.assignment import Assignment as Assignment
from inspector.analysis.diff.changes import Change as Change, Changed as Changed, Diff as Diff
from inspector.analysis.memory.alias_config import AliasConfig as AliasConfig, DonorConfig as DonorConfig
from inspector.analysis.memory.donation import Donation as Donation, Input as Input
from inspector.analysis.memory.liveness import (
    LiveBuffer as LiveBuffer,
    MemoryEstimate as MemoryEstimate,
    MemorySpace as MemorySpace,
)
from inspector.analysis.outline.parts import Part as Part
from inspector.analysis.outline.tree import Outline as Outline
from inspector.analysis.timing.timeline import TimelineEvent as TimelineEvent
from inspector.api.analyses import (
    advise as advise,
    assign_tasks as assign_tasks,
    channels as channels,
    collectives as collectives,
    cost as cost,
    diff as diff,
    donation_audit as donation_audit,
    memory as memory,
    outline as outline,
    shardings as shardings,
)
from inspector.api.checks import assert_budget as assert_budget, verify_module as verify_module
from inspector.api.modules import (
    extract as extract,
    load as load,
    parse as parse,
    partition_module as partition_module,
    with_sharding as with_sharding,
)
from inspector.api.planning import plan as plan, what_if as what_if
from inspector.api.showing import (
    graph as graph,
    report as report,
    summary as summary,
    timeline as timeline,
    view as view,
)
from inspector.base.argument_types import checked
from inspector.base.errors import HloError as HloError, HloWarning as HloWarning
from inspector.display import add_display
from inspector.index.devices.sharded_arrays import ArraySharding as ArraySharding
from inspector.index.reachability import Reachability as Reachability
from inspector.ir.aliases import Alias as Alias, AliasKind as AliasKind, Donor as Donor
from inspector.ir.attributes import Attributes as Attributes
from inspector.ir.module import Computation as Computation, Instruction as Instruction, Module as Module, Site as Site
from inspector.ir.shape import ArrayShape as ArrayShape, TupleShape as TupleShape
from inspector.ir.sharding import Sharding as Sharding, Tile as Tile
from inspector.outputs import Graph as Graph, HtmlReport as HtmlReport, Summary as Summary, Timeline as Timeline
from inspector.partition.exchange import Transfer as Transfer
from inspector.partition.partitioner import Partitioned as Partitioned
from inspector.planning.answers import Plan as Plan, Plans as Plans, WhatIf as WhatIf
from inspector.planning.outcome import Outcome as Outcome
from inspector.text import phrases, printer
from inspector.verify.diagnostics import Diagnostic as Diagnostic, Related as Related, Severity as Severity

next_channel_id = checked(_channels.next_channel_id)
parse_shape = checked(phrases.parse_shape)
parse_sharding = checked(phrases.parse_sharding)
to_text = checked(printer.to_text)

for _value in list(globals().values()):
    if isinstance(_value, type) and not issubclass(_value, Enum | Exception):
        add_display(_value)
