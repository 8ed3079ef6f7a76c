"""Runs each command on extreme modules, at full size and at a tenth. Linear work takes at most ten times as long."""

import argparse
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from generated_model import repeated
from reference import OURS, large_module, measured

SUM = "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }\n"
MEMORY_CAP, CPU_SECONDS_CAP = 12 << 30, 400
SLOWEST_GROWTH = 16  # caches hold less of a larger module, so linear work shows a little over ten


def module(lines, header=""):
    return f"HloModule m{header}\n{SUM}\nENTRY %main {{\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def copies(tenths, scratch):
    """The 29 MB module once for each tenth, with an entry that calls each copy."""
    return repeated(large_module(scratch).read_text(), tenths)


def distinct_shapes(tenths, scratch):
    count = 10_000 * tenths
    lines = (f"%x{n} = f32[{n + 1},2]{{1,0}} broadcast(%first), dimensions={{}}" for n in range(count))
    return module(["%first = f32[] parameter(0)", *lines, "%last = f32[] negate(%first)"])


def chain(tenths, scratch):
    count = 100_000 * tenths
    lines = (f"%x{n + 1} = f32[4]{{0}} negate(%x{n})" for n in range(count))
    return module(
        [
            "%first = f32[4]{0} parameter(0)",
            "%x0 = f32[4]{0} tanh(%first)",
            *lines,
            f"%last = f32[4]{{0}} tanh(%x{count})",
        ]
    )


def operands(tenths, scratch):
    """Its arguments are large enough at both sizes for the advice to donate them."""
    names = ["%first", *(f"%x{n}" for n in range(1, 10_000 * tenths))]
    lines = (f"{name} = f32[64]{{0}} parameter({n})" for n, name in enumerate(names))
    return module([*lines, f"%last = ({', '.join(['f32[64]{0}'] * len(names))}) tuple({', '.join(names)})"])


def wide_tuple(tenths, scratch):
    """The state of a large loop, with each element read."""
    count = 2_000 * tenths
    lines = (f"%x{n} = f32[8]{{0}} get-tuple-element(%first), index={n}" for n in range(count))
    state = ", ".join(["f32[8]{0}"] * count)
    return module([f"%first = ({state}) parameter(0)", *lines, "%last = f32[8]{0} negate(%x0)"])


def wide_concatenate(tenths, scratch):
    count = 2_000 * tenths
    rows = (f"%x{n} = f32[1,8]{{1,0}} slice(%first), slice={{[{n}:{n + 1}], [0:8]}}" for n in range(count))
    names = ", ".join(f"%x{n}" for n in range(count))
    return module(
        [
            f"%first = f32[{count},8]{{1,0}} parameter(0), sharding={{devices=[1,2]<=[2]}}",
            *rows,
            f"%last = f32[{count},8]{{1,0}} concatenate({names}), dimensions={{0}}",
        ]
    )


def literal(tenths, scratch):
    count = 500_000 * tenths
    values = ", ".join(f"{n % 977 / 977:.6f}" for n in range(count))
    return module([f"%first = f32[{count}]{{0}} constant({{{values}}})", f"%last = f32[{count}]{{0}} negate(%first)"])


def devices(tenths, scratch):
    side = 128 if tenths == 10 else 40
    groups = f"replica_groups=[{side},{side}]<=[{side},{side}]T(1,0), use_global_device_ids=true, to_apply=sum"
    lines = [f"%first = f32[8,8] parameter(0), sharding={{devices=[{side},{side}]<=[{side * side}]}}"]
    lines += [
        f"%{name} = f32[8,8] all-reduce(%first), channel_id={n + 1}, {groups}"
        for n, name in enumerate([*(f"x{n}" for n in range(99)), "last"])
    ]
    return module(lines, f", is_scheduled=true, num_partitions={side * side}")


MODULES = (copies, distinct_shapes, chain, operands, wide_tuple, wide_concatenate, literal, devices)
COMMANDS = {
    **{name: [] for name in "verify summary channels aliases shardings tasks collectives memory".split()},
    **{name: [] for name in "outline cost advise convert".split()},
    "timeline": ["--chip", "h100"],
    "report": ["-o", "{}.html"],
    "show": ["last"],
    "reach": ["first", "last"],
    "extract": ["last"],
    "graph": ["-o", "{}.svg"],
    "diff": ["{}"],
    "partition": ["-o", "{}.out"],
}


def write(path, build, tenths, scratch):
    path.write_text(build(tenths, scratch))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", help=f"some of {', '.join(build.__name__ for build in MODULES)}")
    chosen = parser.parse_args().modules
    failures = []
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_CAP, CPU_SECONDS_CAP))
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, name) for name in ("tenth.hlo", "full.hlo")]
        for build in (build for build in MODULES if build.__name__ in chosen or not chosen):
            for path, tenths in zip(paths, (1, 10)):
                with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts from its parent's
                    pool.submit(write, path, build, tenths, scratch).result()
            for name, arguments in COMMANDS.items():
                small, full = (measured(OURS, name, path, *(a.format(path) for a in arguments)) for path in paths)
                growth = full[0] / small[0]
                is_refusal = name == "partition" and full[2] == 1
                remark = " (refused)" if is_refusal else ""
                print(
                    f"{build.__name__:18}{name:12}{full[0]:6.1f} s {full[1] >> 20:6} MiB"
                    f" {growth:5.1f} times a tenth{remark}",
                    flush=True,
                )
                if growth > SLOWEST_GROWTH or (full[2] and not is_refusal):
                    failures.append(f"{name} on {build.__name__}")
    raise SystemExit(f"too slow, or failed: {', '.join(failures)}" if failures else 0)


if __name__ == "__main__":
    main()
