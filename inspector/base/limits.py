"""Bounds far above real use, so that damaged input is refused before it exhausts the machine.

The manual's reference lists each with its comment.
"""

TEXT_BYTES = 2 << 30  # bytes of a file, and of what it decompresses to
NESTING = 100  # brackets within brackets
RANK = 256  # dimensions of an array
# grammar.lark has this one too.
DIGITS = 40  # digits of an integer
DEVICES_EXPANDED = 1 << 20  # device ids in an expanded list; `verify` expands no iota list
SYNTAX_ERRORS = 1000  # syntax errors in one file
DEVICES_SIMULATED = 4096  # devices in the deadlock simulation, past which it is undecided
SIMULATION_STEPS = 400_000  # steps of that simulation, besides a few for each instruction
INLINED_INSTRUCTIONS = 5_000_000  # instructions once calls are inlined
PARTITION_DEVICES = 4096  # devices that `partition` writes
PARTITION_INSTRUCTIONS = 1_000_000  # instructions that `partition` writes
EVALUATOR_BYTES = 8 << 30  # bytes live at once in `partition --check`
EVALUATOR_LOOP_STEPS = 100_000  # loop steps in `partition --check`
EVALUATOR_INSTRUCTIONS = 20_000_000  # instructions that `partition --check` executes
LAYOUT_SECONDS = 60  # seconds for Graphviz to lay out a picture
STABLEHLO_SECONDS = 120  # seconds for jaxlib to convert StableHLO
