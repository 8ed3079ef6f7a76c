"""Rewrites what the docs take from the product itself: the reference and the pictures."""

import asyncio
import re
import sys
from pathlib import Path

from inspector.cli.main import run

DOCS = Path(__file__).resolve().parent
SAMPLES = DOCS.parent / "sample_modules"
SCREENS = {  # each has the terminal's size, and the keys that lead to it
    "overview": ((120, 38),),
    "graph": ((110, 40), "enter"),
    "time": ((110, 40), "3"),
    "memory": ((110, 40), "4"),
    "what-if": ((110, 40), "f"),
}
PICTURES = {
    "model": (DOCS / "dumps/train-step.hlo.gz",),
    "devices": (DOCS / "dumps/decode-step.hlo.gz", "--device-graph"),
    "deadlock": (SAMPLES / "broken_deadlock.hlo", "--device-graph"),
}


async def screenshot(size, keys):
    from driving import opened

    async with opened(SAMPLES / "tiny_lm", size) as ui:
        await ui.press(*keys)
        picture = ui.app.export_screenshot(title="hlo-inspect sample_modules/tiny_lm", simplify=True)
    return re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL)  # it would fetch a font


def main():
    sys.path.append(str(DOCS.parent / "tests"))  # for the examples of JSON, and to drive the UI
    from reference_page import reference_text

    (DOCS / "reference.md").write_text(reference_text())
    for name, (size, *keys) in SCREENS.items():
        (DOCS / f"pictures/ui-{name}.svg").write_text(asyncio.run(screenshot(size, keys)))
    for name, (source, *flags) in PICTURES.items():
        if run(["graph", str(source), *flags, "-o", str(DOCS / f"pictures/{name}.png")]):
            raise SystemExit(f"could not draw {name}")


if __name__ == "__main__":
    main()
