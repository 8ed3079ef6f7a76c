"""Bounds far above real use, so that damaged input is refused before it exhausts the machine."""

TEXT_BYTES = 2 << 30  # of a file, and of what it decompresses to
NESTING = 100  # brackets within brackets
RANK = 256
DEVICES_EXPANDED = 1 << 20
SYNTAX_ERRORS = 1000  # per file
DEVICES_SIMULATED = 4096  # past this, and past the steps below, deadlock is undecided
SIMULATION_STEPS = 400_000  # besides a few for each instruction of the module
