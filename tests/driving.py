"""Drives the UI by keys, and reads what it draws."""

import asyncio
from contextlib import asynccontextmanager
from unittest.mock import patch

from textual import events
from textual._compositor import Compositor
from textual.keys import _character_to_key

from inspector.files.dump_folder import choose_file
from widgets.launch import app_for

_QUIET_ROUNDS = 3  # a key leads to a layout, that to a resize, and that to a panel's job


def key_event(key):
    """`key` is a character, or a key's name."""
    if len(key) == 1:
        return events.Key(_character_to_key(key), key)
    return events.Key(key, " " if key == "space" else None)


class Driver:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot
        self.paints_every_frame = False  # for tests of what may crash halfway through a change

    async def frame(self):
        """Runs all that can run, and draws. The pilot's pause would send a message to every widget."""
        await asyncio.sleep(0)
        while asyncio.get_running_loop()._ready:
            await asyncio.sleep(0)
        if self.app.return_code is None:
            self.app.screen._on_timer_update()

    async def settle(self):
        """Waits until the app is at rest, and paints only then, unless every frame is wanted."""
        if not self.paints_every_frame:
            with patch.object(Compositor, "render_update", lambda *_, **__: None):
                await self._rest()
            if self.app.return_code is not None:
                return
            self.app.screen._compositor_refresh()
        await self._rest()

    async def _rest(self):
        """Asks the app whether it is busy, where the pilot would sleep until the process looks idle."""
        quiet_rounds = 0
        while quiet_rounds < _QUIET_ROUNDS and self.app.return_code is None:
            if self.app.state.background.is_busy or self.app.waiting_keys:
                quiet_rounds = 0
                await asyncio.sleep(0.002)
            else:
                quiet_rounds += 1
                await self.frame()

    def send(self, *keys):
        """`do:WORDS` takes the action with those words from the list that space opens."""
        for key in keys:
            for one in ["space", *key.removeprefix("do:"), "enter"] if key.startswith("do:") else [key]:
                self.app.post_message(key_event(one))

    async def press(self, *keys):
        for key in keys:
            self.send(key)
            await self.settle()

    async def type(self, text, *keys):
        self.send(*text)
        await self.settle()
        await self.press(*keys)

    async def burst(self, *keys):
        """All at once, as over a slow link. A word that is no key's name is typed."""
        for key in keys:
            if key in ("enter", "escape", "backspace", "home") or key.startswith(("ctrl+", "do:")):
                self.send(key)
            else:
                self.send(*key)
        await self.settle()

    async def do(self, action):
        """Takes the action whose name has these words, from the list that space opens."""
        await self.press(f"do:{action}")

    async def show(self, panel):
        """Gives the keys to what --panel calls that."""
        panes = self.app.main.panes
        view = next(view for view in panes.views.values() if panel in view.PANELS)
        await self.do(f"Show {view.TITLE}: {view.PANELS[panel]}")

    async def until(self, words):
        """For what a timer brings about."""
        for _ in range(500):
            if words in self.screen:
                return
            await self.pilot.pause(0.02)
        raise AssertionError(f"{words} never appeared in\n{self.screen}")

    async def click(self, words):
        row, line = next((row, line) for row, line in enumerate(self.lines) if words in line)
        await self.pilot.click(offset=(line.index(words), row))
        await self.settle()

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def screen(self):
        return "\n".join(self.lines)

    @property
    def selected(self):
        """The instruction on the row that the source pane's cursor is on."""
        pane = self.app.main.panes.text.source
        return next(piece.text for piece in pane.rows[pane.cursor] if piece.role == "name").lstrip("%")


@asynccontextmanager
async def opened(path, size=(150, 45), panel=None, old=None, stage=None):
    app = app_for(choose_file(str(path), stage=stage), panel=panel, old=old and choose_file(str(old)))
    async with app.run_test(size=size) as pilot:
        driver = Driver(app, pilot)
        await driver.settle()
        yield driver
