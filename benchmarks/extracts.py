"""Extracts random instructions of the corpus, and asks XLA to verify each result."""

import random
import tempfile

from reference import CORPUS, verdicts

import inspector

NEWER_THAN_THE_ORACLE = "cpu012-decode"


def main(count=500):
    rng, cuts = random.Random(0), []
    modules = [
        inspector.load(path)
        for path in sorted(CORPUS.glob("*/**/*.hlo"))
        if path.parent.name not in (NEWER_THAN_THE_ORACLE, "mid-pass")
    ]
    for _ in range(count):
        module = rng.choice(modules)
        opcode = rng.choice(
            sorted({site.instruction.opcode for site in module.sites()})
        )  # so that rare ones get a turn
        site = rng.choice([site for site in module.sites() if site.instruction.opcode == opcode])
        cuts.append(
            (site, inspector.extract(module, str(site), depth=rng.randint(0, 4), strip_metadata=rng.random() < 0.5))
        )
    with tempfile.TemporaryDirectory() as scratch:
        answers = verdicts([cut.source.text for _, cut in cuts], scratch)
    refused = [
        f"{site}: {answer['message'][:200]}" for (site, _), answer in zip(cuts, answers) if answer["verdict"] != "ok"
    ]
    refused += [f"{site}: {d}" for site, cut in cuts for d in inspector.verify_module(cut) if d.severity == "error"]
    print(*refused, f"XLA and we accept {count - len(refused)} of {count} extracts", sep="\n")
    raise SystemExit(bool(refused))


if __name__ == "__main__":
    main()
