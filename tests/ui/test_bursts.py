"""Random keys with no pause between them, while the file changes. `UI_BURST_SEEDS=200` tries more seeds."""

import asyncio
import os
import random
import re
from contextlib import nullcontext
from pathlib import Path

import pytest
from driving import opened
from helpers import sample

from widgets.controllers import saving
from widgets.controllers.editing import Editing
from widgets.dialogs import Question

GOOD = sample("reachability").read_text()
RELOAD, UP, DOWN = "do:Read the file", "do:Move the instruction up", "do:Move the instruction down"
SINGLE_KEYS = [
    *"jjkkgG[]/nnn12666diuueak??yyf",
    *"enter enter escape escape escape tab backspace ctrl+s ctrl+y space".split(),
    *(RELOAD, UP, DOWN, "do:Delete the", "do:Save as"),
]
RUNS = [
    "qn",
    "??",
    *([first, key] for first in (RELOAD, "ctrl+s") for key in "kny"),
    "uu",
    "q?n",
    [UP, "u", DOWN],
    "nf",
]
_MARK = re.compile(r"edit\d+_")


def marks(text):
    return set(_MARK.findall(text))


class Ledger:
    """Each accepted edit, until it is written to a file, put on the redo stack, typed over, deleted or dropped."""

    def __init__(self, state, monkeypatch):
        self.state = state
        self.owed = set()
        self.accepted = 0
        commit, undo, answer, write = Editing._commit, Editing.undo, Question.action_answer, saving.save

        def note_edit(editing, base, site, change):
            self.check()
            before, after = marks(base.text), marks(change.replacement.applied_to(base.text))
            if change.summary.startswith(("edited", "renamed", "deleted")):
                self.owed -= before - after
            self.owed |= after - before
            self.accepted += 1
            commit(editing, base, site, change)

        def note_undo(editing):
            self.check()
            undo(editing)
            if self.state.redo:
                self.owed -= marks(self.state.redo[-1][0].text) - marks(self.state.snapshot.text)

        def note_write(text, file, path):
            written = write(text, file, path)
            self.owed -= marks(Path(path).read_text())
            return written

        async def note_answer(question, key):
            if key == "y" and "drop" in question._answers["y"].text:
                self.check()
                self.owed.clear()
            await answer(question, key)

        monkeypatch.setattr(Editing, "_commit", note_edit)
        monkeypatch.setattr(Editing, "undo", note_undo)
        monkeypatch.setattr(saving, "save", note_write)
        monkeypatch.setattr(Question, "action_answer", note_answer)

    def check(self):
        assert self.owed <= marks(self.state.accepted or self.state.snapshot.text)


def random_burst(rng, number):
    keys = []
    for part in range(rng.randint(2, 6)):
        kind = rng.random()
        if kind < 0.35:
            mark = f"edit{number}{part}_"
            start, typed = rng.choice(
                [
                    ("i", f', metadata={{op_name="{mark}"}}'),
                    ("do:Insert an", f"{mark} = f32[] constant(0)"),
                    ("do:Insert an", f"{mark} = f32[] iotaa()"),
                    ("do:Rename", mark),
                ]
            )
            keys += ["escape", rng.choice("jk"), start, *typed, rng.choice(["enter", "enter", "enter", "ctrl+s"])]
        elif kind < 0.6:
            keys += rng.choice(RUNS)
        else:
            keys += rng.choices(SINGLE_KEYS, k=3)
    return keys


def change_file(rng, path):
    text = path.read_text()
    path.write_text(rng.choice([text, "// more\n" + text, text.replace("[16]", "[8]"), GOOD]))


@pytest.mark.parametrize("seed", range(int(os.environ.get("UI_BURST_SEEDS", "2"))))
async def test_no_crash_and_no_lost_edit(saved, monkeypatch, tmp_path, seed):
    rng = random.Random(seed)
    path = saved(GOOD)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("widgets.controllers.file_watch.POLL_SECONDS", 0.01)
    monkeypatch.setattr("widgets.controllers.external_editor._run", lambda path, line: "")
    monkeypatch.setattr("widgets.controllers.exporting.Exporting.write", lambda *arguments: None)
    async with opened(path, (80, 24)) as ui:
        ui.paints_every_frame = True
        monkeypatch.setattr(ui.app, "suspend", nullcontext)
        monkeypatch.setattr(ui.app, "exit", lambda: setattr(ui.app.state, "has_quit", False))  # so that it goes on
        ledger = Ledger(ui.app.state, monkeypatch)
        for number in range(12):
            ui.send(*random_burst(rng, number))
            if rng.random() < 0.4:
                await asyncio.sleep(0)
                change_file(rng, path)
            await ui.settle()
            ledger.check()
            assert "nternal error" not in ui.screen
        assert ledger.accepted
