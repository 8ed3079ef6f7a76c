"""The rules, by topic. Importing a topic registers its rules; their phases give the order that they run in."""

from inspector.verify.rules import (  # noqa: F401
    aliases,
    async_ops,
    budget,
    buffers,
    calls,
    channels,
    collectives,
    deadlock,
    entry,
    partitioning,
    shapes,
    shardings,
    start_done,
    structure,
    suspicious,
    syntax,
    well_formed,
)
