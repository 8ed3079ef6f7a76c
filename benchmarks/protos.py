"""Has jaxlib turn every module that it can parse into a proto, reads that back, and compares it with the text.

Then it compares the protos of the corpus with their texts, and the time to load Llama as each.

    python benchmarks/protos.py [PYTHON]

PYTHON is an interpreter with another jaxlib.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from reference import CORPUS, LLAMA, SHARED

import inspector
from inspector.text.metadata import source_line

MAX_TIME_RATIO = 2
# XLA aborts on some modules, so each gets a process of its own.
SERIALIZE = """
import os, sys
from jaxlib import _hlo
for number, path in enumerate(sys.argv[2:]):
    if not os.fork():
        try:
            module = _hlo.hlo_module_from_text(open(path).read())
            data, text = module.as_serialized_hlo_module_proto(), module.to_string()
            open(f"{sys.argv[1]}/{number}.txt", "w").write(text)
            open(f"{sys.argv[1]}/{number}.pb", "wb").write(data)
            back = _hlo.HloModule.from_serialized_hlo_module_proto(data).to_string()
            open(f"{sys.argv[1]}/{number}.back", "w").write(back)
        finally:
            os._exit(0)
    os.wait()
"""


def source_lines(module):
    return {inst.name: str(source_line(module, inst)) for _, inst in module.sites()}


def difference(text_path, proto_path):
    text, proto = inspector.load(text_path), inspector.load(proto_path)
    if found := inspector.diff(text, proto):
        changes = [*found.header, *(change for one in found.changed for change in one.changes)]
        return str(changes[:1] or [*found.added, *found.removed][:2])[:300]
    expected, actual = source_lines(text), source_lines(proto)
    return next((f"the line of {name}" for name in expected if actual.get(name, expected[name]) != expected[name]), "")


def count_equal(what, pairs):
    wrong = lost = 0
    for name, text, proto in pairs:
        try:
            found = difference(text, proto)
        except inspector.HloError as error:
            found = str(error)
        if found and not survives_in_jaxlib(text):
            lost += 1
            print(f"{name}: jaxlib too reads another module from this proto: {found}")
        elif found:
            wrong += 1
            print(f"{name}: {found}")
    print(f"{what}: of {len(pairs)}, {len(pairs) - wrong - lost} equal, {lost} changed by jaxlib, {wrong} wrong")
    return wrong


def survives_in_jaxlib(text):
    """Whether jaxlib reads its own proto back as it printed the module. A proto cannot hold `channel_id=0`."""
    back = text.with_suffix(".back")
    if not back.exists():  # it refuses the proto of some invalid modules, which we still have to read
        return True
    found = inspector.diff(inspector.load(text), inspector.load(back))
    return not (found.changed or found.added or found.removed)


def corpus_pairs():
    for proto in sorted((CORPUS / "formats").glob("*/*.pb*")):
        stage = proto.name.partition(".hlo")[0].partition(".module.")[0]
        for text in (proto.with_name(f"{stage}.hlo.txt"), proto.with_name(f"{stage}.txt")):
            if text.exists():
                yield proto, text, proto


def seconds_to_load(path):
    start = time.process_time()
    inspector.load(path)
    return time.process_time() - start


def serialize(texts, scratch, python):
    """Returns the path of each text's proto, which is not there if jaxlib could not parse the text."""
    subprocess.run([python, "-c", SERIALIZE, scratch, *texts], stderr=subprocess.DEVNULL, check=True)
    return {path: Path(scratch, f"{number}.pb") for number, path in enumerate(texts)}


def llama_ratio(python=sys.executable, runs=15):
    """The best CPU time to load Llama as a proto over that as text. They take turns, so that noise hits both."""
    with tempfile.TemporaryDirectory() as scratch:
        proto = serialize([LLAMA], scratch, python)[LLAMA]
        protos, texts = zip(*[(seconds_to_load(proto), seconds_to_load(LLAMA)) for _ in range(runs)])
    return min(protos) / min(texts)


def main():
    python = sys.argv[1] if len(sys.argv) > 1 else sys.executable
    found = [*CORPUS.rglob("*.hlo"), *CORPUS.glob("[pf]*/*/*_optimizations.txt"), *(SHARED / "cases").rglob("*.hlo")]
    texts = sorted(path for path in found if path.stat().st_size < 10 << 20)
    with tempfile.TemporaryDirectory() as scratch:
        protos = serialize(texts, scratch, python)
        # Against jaxlib's own printing, since it respells what it reads.
        made = [(path, proto.with_suffix(".txt"), proto) for path, proto in protos.items() if proto.exists()]
        wrong = count_equal("made by jaxlib", made) + count_equal("of the corpus", list(corpus_pairs()))
    ratio = llama_ratio(python)
    print(f"Llama loads from a proto in {ratio:.2f} times the time of its text (at most {MAX_TIME_RATIO})")
    raise SystemExit(wrong > 0 or ratio > MAX_TIME_RATIO)


if __name__ == "__main__":
    main()
