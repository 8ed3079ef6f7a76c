"""Writes the HLO of each program into a folder of its name. The exit status is 1 if JAX refused one."""

import argparse
import sys
import warnings
from pathlib import Path

import jax

from jax_programs import control, models, numerics, sharding  # noqa: F401  # importing registers the programs
from jax_programs.registry import PROGRAMS


def dump(program, folder):
    folder.mkdir(parents=True)
    with jax.set_mesh(program.mesh):
        computation = program.trace()
        for platform in program.platforms:
            lowered = computation.lower(lowering_platforms=(platform,))
            (folder / f"lowered-{platform}.hlo").write_text(lowered.as_text("hlo", debug_info=platform == "cpu"))
        if program.compiles:
            options = {"xla_dump_to": str(folder / "dump"), "xla_dump_hlo_as_text": True}
            if program.dumps_passes:
                options["xla_dump_hlo_pass_re"] = ".*"
            (folder / "compiled.hlo").write_text(computation.lower().compile(options).as_text())


def variants():
    """Yields a name, a program, and whether Shardy partitions it."""
    for name, program in PROGRAMS.items():
        yield name, program, True
        if program.also_gspmd:
            yield f"{name}-gspmd", program, False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Some donated buffers")  # one program does that on purpose
    print(f"JAX {jax.__version__}", flush=True)
    status = 0
    for name, program, uses_shardy in variants():
        if arguments.names and name not in arguments.names:
            continue
        jax.config.update("jax_use_shardy_partitioner", uses_shardy)
        try:
            dump(program, arguments.folder / name)
        except Exception as error:  # another release of JAX may lack a feature; the other programs still count
            print(f"JAX refused {name}: {type(error).__name__}: {str(error)[:400]}", flush=True)
            status = 1
    return status


sys.exit(main())
