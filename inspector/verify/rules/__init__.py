"""Importing a topic enters its rules, and module rules run in that order."""

# isort: off
from inspector.verify.rules import (  # noqa: F401
    reading,
    form,
    structure,
    shapes,
    entry,
    calls,
    collectives,
    channels,
    pairs,
    chains,
    buffers,
    aliases,
    shardings,
    partitioning,
    dubious,
    deadlock,  # these two run only on a module that the others have passed
    budget,
)
