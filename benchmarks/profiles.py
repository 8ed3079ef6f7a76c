"""Compares measured times with XProf's rows, adds up a trace with loops, and opens a generated profile of 100 MB."""

import json
import sys
import tempfile
from pathlib import Path

from reference import CORPUS, ORACLE, OURS, TESTS, large_module, measured

sys.path.append(str(TESTS))

TOLERANCE = 0.005
LARGE_BYTES = 100 << 20
MAX_TIME_RATIO = 2.2  # to XLA's time for the 29 MB module; release 1.1 took 11 times that
MAX_MEMORY_RATIO = 4  # to the size of the file


def total_seconds(profile, program_id):
    import inspector

    cost = inspector.cost(inspector.load(profile, module=program_id))
    return {one.instruction: one.measured.total_seconds for one in cost.instructions if one.measured}


def worst_difference(folder):
    rows = json.loads((folder / "xprof-hlo-stats.json").read_text())
    if isinstance(rows, dict):  # with a summary beside them
        rows = rows["rows"]
    rows = [row for row in rows if row["total_self_time"] and row["hlo_op_name"] != "IDLE"]
    ours = {key: total_seconds(folder / "profile.xplane.pb.gz", key) for key in {row["program_id"] for row in rows}}
    ratios = [ours[row["program_id"]].get(row["hlo_op_name"], 0) * 1e6 / row["total_self_time"] for row in rows]
    return len(rows), max(abs(ratio - 1) for ratio in ratios)


def loop_trace_ratio():
    """Of our sum to that of the outermost events alone, which is the reference's sum of self times."""
    folder = CORPUS / "formats" / "pipeline"
    (module,) = json.loads((folder / "trace-measured.json").read_text())["modules"]
    expected = sum(one["self_ps"] for one in module["instructions"].values()) * 1e-12
    return sum(total_seconds(folder / "trace", module["program_id"]).values()) / expected


def write_large_profile(path):
    """Protos that follow each other are merged, so each piece adds a device."""
    from building_profiles import tpu_profile

    piece = tpu_profile(runs=20_000, devices=1)
    with path.open("wb") as file:
        for device in range(LARGE_BYTES // len(piece) + 1):
            file.write(piece.replace(b"/device:TPU:0", b"/device:TPU:%d" % (device % 10)))


def large_profile_ratios(runs=3):
    """The best time of `cost` on 100 MB over XLA's for the 29 MB module, and its peak memory over the file's size."""
    with tempfile.TemporaryDirectory() as scratch:
        profile, module = Path(scratch, "large.xplane.pb"), large_module(scratch)
        write_large_profile(profile)
        ours, xla = zip(*[(measured(OURS, "cost", profile), measured(ORACLE, "verify", module)) for _ in range(runs)])
        assert all(status == 0 for _, _, status in ours)
        (seconds, peak, _), (xla_seconds, _, _) = min(ours), min(xla)
        return seconds / xla_seconds, peak / profile.stat().st_size


def main():
    time_ratio, memory_ratio = large_profile_ratios()
    print(
        f"a profile of 100 MB opens in {time_ratio:.2f} times XLA's time for the 29 MB module"
        f" (at most {MAX_TIME_RATIO}), and in {memory_ratio:.1f} times its size (at most {MAX_MEMORY_RATIO})"
    )
    has_failed = time_ratio > MAX_TIME_RATIO or memory_ratio > MAX_MEMORY_RATIO
    for folder in sorted(path.parent for path in CORPUS.glob("profiles/*/xprof-hlo-stats.json")):
        count, worst = worst_difference(folder)
        print(f"{folder.name}: {count} rows of XProf, at worst {worst:.3%} apart")
        has_failed |= worst > TOLERANCE
    ratio = loop_trace_ratio()
    print(f"the CPU trace with loops adds up to {ratio:.4f} of the reference")
    raise SystemExit(has_failed or abs(ratio - 1) > TOLERANCE)


if __name__ == "__main__":
    main()
