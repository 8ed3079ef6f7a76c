"""Moving to another file of a dump folder, and following the selected instruction there."""

from contextlib import suppress
from functools import partial

from inspector.ir.errors import HloError
from inspector.ir.module import Site
from inspector.loading.dump_folder import SelectedFile
from inspector.report.topics.passes import next_change
from inspector.report.views.side_by_side import Comparison, Followed, follow_back, follow_forward
from inspector.session.document import Document
from widgets.controllers.opening import Loaded, Opening
from widgets.controllers.saving import Saving
from widgets.controllers.selection import Selection
from widgets.keys import Commands, Key
from widgets.panes.bars import StatusBar
from widgets.panes.layout import Panes
from widgets.snapshot import read_snapshot
from widgets.state import State


def _position(file: SelectedFile) -> int:
    assert file.dumped
    return [stage.path for stage in file.dumped.stages].index(file.path)


def _follow(site: Site, left: Document, left_file: SelectedFile, new: Document, file: SelectedFile) -> Followed:
    """Going back, what a pass did can be told only from the stage before it."""
    assert file.dumped
    position = _position(file)
    if position >= _position(left_file):
        return follow_forward(site, Comparison(left, new))
    earlier = None
    if position > 0:
        with suppress(HloError):
            snapshot, _ = read_snapshot(file.at(file.dumped, file.dumped.stages[position - 1]), new.load_options)
            earlier = snapshot.document
    return follow_back(site, Comparison(left, new), earlier)


class Stages:
    KEYS = (
        Key("right_parenthesis", ")", "next_pass", "Next pass of a dump folder, following the instruction"),
        Key("left_parenthesis", "(", "previous_pass", "Previous pass"),
    )

    def __init__(
        self, state: State, panes: Panes, status: StatusBar, selection: Selection, opening: Opening, saving: Saving
    ) -> None:
        self._state = state
        self._panes = panes
        self._status = status
        self._selection = selection
        self._opening = opening
        self._saving = saving

    def commands(self) -> Commands:
        return {"next_pass": partial(self.step, 1), "previous_pass": partial(self.step, -1)}

    async def step(self, direction: int) -> None:
        file = self._state.origin.chosen
        if file.dumped is None:
            self._status.say("open a dump folder to step through its passes")
        elif direction > 0 and file.path == file.dumped.stages[-1].path:
            self._status.say("this is the last stage")
        elif direction < 0 and file.path == file.dumped.stages[0].path:
            self._status.say("this is the first stage")
        else:
            await self.open_file(next_change(file, direction))

    async def open_file(self, file: SelectedFile) -> None:
        show = partial(self._show, self._state.origin.chosen)
        await self._saving.before_leaving("open the other file", lambda: self._opening.read(file, show))

    def _show(self, left_file: SelectedFile, loaded: Loaded) -> None:
        state = self._state
        assert state.saved
        left = state.saved.document
        site = self._selection.site_in(left)
        file = loaded.origin.chosen
        state.baseline = None
        state.comparison = None
        state.header_line = None
        self._opening.show(loaded._replace(baseline=None))
        if file.dumped is left_file.dumped:
            work = partial(_follow, site, left, left_file, state.document, file)
            state.background.run("compare", work, self._show_followed, self._status.complain, holds_keys=True)
        else:
            state.background.cancel("compare")

    def _show_followed(self, followed: Followed) -> None:
        state = self._state
        state.baseline = followed.comparison.old
        state.comparison = followed.comparison
        self._selection.select(followed.site, is_jump=False)
        self._status.say(f"{followed.story} · {state.origin.chosen.stage_name}")
        self._panes.arrange()
