"""Importing a topic enters its rules, and module rules run in that order."""

# isort: off
from inspector.verify.rules import (  # noqa: F401
    syntax,
    well_formed,
    structure,
    shapes,
    entry,
    calls,
    collectives,
    channels,
    start_done,
    async_ops,
    buffers,
    aliases,
    shardings,
    partitioning,
    suspicious,
    deadlock,  # these two run only on a module that the others have passed
    budget,
)
