"""Drives the UI by keys, and reads what it draws."""

from contextlib import asynccontextmanager

from textual import events

from inspector.loading.dump_folder import choose_file
from widgets.launch import app_for

KEY_NAMES = {"/": "slash", "?": "question_mark", "[": "left_square_bracket"}


class Driver:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    async def settle(self):
        await self.pilot.pause()
        while self.app.state.background.is_busy or self.app.waiting_keys:
            await self.pilot.pause()
        await self.pilot.pause()

    async def press(self, *keys):
        for key in keys:
            await self.pilot.press(key)
            await self.settle()

    async def type(self, text, *keys):
        await self.pilot.press(*text)
        await self.press(*keys)
        await self.settle()

    async def burst(self, *keys):
        """All at once, as over a slow link. A word that is no key's name is typed."""
        for key in keys:
            for one in [key] if key in ("enter", "backspace", "home") or "+" in key else key:
                self.app.post_message(events.Key(KEY_NAMES.get(one, one), one if len(one) == 1 else None))
        for _ in range(3):
            await self.settle()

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
        pane = self.app.main.panes.source
        return next(piece.text for piece in pane.rows[pane.cursor] if piece.role == "name").lstrip("%")


@asynccontextmanager
async def opened(path, size=(150, 45), panel=None, old=None, stage=None):
    app = app_for(choose_file(str(path), stage=stage), panel=panel, old=old and choose_file(str(old)))
    async with app.run_test(size=size) as pilot:
        driver = Driver(app, pilot)
        await driver.settle()
        yield driver
