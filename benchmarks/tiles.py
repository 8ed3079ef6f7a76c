"""Compares the tiles of random shardings with XLA's."""

import random
import sys
from concurrent.futures import ThreadPoolExecutor

from reference import TESTS, oracle

import inspector

sys.path.append(str(TESTS))
from random_modules import f32, random_sharding  # noqa: E402


def disagreement(seed):
    rng = random.Random(seed)
    devices, dims = rng.choice([2, 3, 4, 6, 8, 12, 16, 24]), [rng.randint(0, 20) for _ in range(rng.randint(1, 5))]
    text = random_sharding(rng, len(dims), devices)
    if devices % 2 == 0 and len(dims) > 1 and rng.random() < 0.3:
        axes = (
            ["{'a'}", "{'b'}", *["{}"] * (len(dims) - 2)]
            if rng.random() < 0.5
            else ["{'b','a'}", *["{}"] * (len(dims) - 1)]
        )
        text = f"{{mesh['a'=2,'b'={devices // 2}], [{', '.join(rng.sample(axes, len(axes)))}]}}"
    verdict, *answers = oracle("tiles", text, f32(dims), "--devices", devices)
    theirs = sorted((tile["device"], tuple(tile["offset"]), tuple(tile["limit"])) for tile in answers)
    ours = sorted(inspector.parse_sharding(text).tiles(inspector.parse_shape(f32(dims)), devices))
    return None if verdict["verdict"] == "ok" and ours == theirs else f"{text} on {f32(dims)}: {verdict}"


def main(count=500):
    with ThreadPoolExecutor(2) as pool:
        found = list(filter(None, pool.map(disagreement, range(count))))
    print(*found, f"{count - len(found)} of {count} shardings give XLA's tiles", sep="\n")
    raise SystemExit(bool(found))


if __name__ == "__main__":
    main()
