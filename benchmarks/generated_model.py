"""A large module made of copies of a real one."""

import re
from pathlib import Path

from reference import ROOT

import inspector

SAMPLE = next((ROOT / "sample_modules" / "tiny_lm").glob("*after_optimizations.txt"))
SAMPLE_COPIES = 60


def repeated(text, count):
    """`count` copies of a compiled module's computations, with an entry that calls each copy of its entry."""
    start = re.search(r"^%", text, re.MULTILINE).start()
    bodies = [re.sub(r"%([\w.-]+)", rf"%\1.copy{n}", text[start:]).replace("ENTRY ", "") for n in range(count)]
    entry = inspector.parse(text).entry
    lines = [f"%first{n or ''} = {one.shape} parameter({n})" for n, one in enumerate(entry.parameters)]
    given = ", ".join(line.partition(" ")[0] for line in lines)
    call = f"{entry.root.shape} call({given}), to_apply=%{entry.name}"
    lines += [f"%last{n or ''} = {call}.copy{n}" for n in range(count)]
    return "".join([text[:start], *bodies, "ENTRY %main_spmd {\n", *(f"  {line}\n" for line in lines), "}\n"])


def generated_model(folder):
    """The sample Flax model, many times over, written into `folder`."""
    path = Path(folder, "generated.hlo")
    path.write_text(repeated(SAMPLE.read_text(), SAMPLE_COPIES))
    return path
