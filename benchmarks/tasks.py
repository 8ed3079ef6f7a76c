"""Compares CPU task assignment with XLA's, on the corpus's CPU modules."""

from reference import CORPUS, oracle

import inspector

SETTINGS = ((10, 16), (64, 64))  # max_parallelism, host_cores


def main():
    agreed = compared = 0
    for path in sorted(CORPUS.glob("jax/cpu*/*.hlo")):
        for tasks, cores in SETTINGS:
            answers = oracle("tasks", path, "--max-parallelism", tasks, "--host-cores", cores)
            theirs = {a["instruction"]: tuple(a["outer_dimension_partitions"]) for a in answers if "instruction" in a}
            for ours in (
                inspector.assign_tasks(inspector.load(path), max_parallelism=tasks, host_cores=cores) if theirs else ()
            ):
                if ours.partitions or theirs.get(ours.instruction):
                    compared, agreed = compared + 1, agreed + (ours.partitions == theirs.get(ours.instruction))
                    if ours.partitions != theirs.get(ours.instruction):
                        print(path.parent.name, path.name, ours, "XLA:", theirs.get(ours.instruction))
    print(
        f"{agreed:,} of the {compared:,} instructions that either side"
        f" splits have XLA's partitions ({agreed / compared:.2%})"
    )
    raise SystemExit(agreed < 0.99 * compared)


if __name__ == "__main__":
    main()
