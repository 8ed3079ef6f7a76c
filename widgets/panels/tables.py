"""The panels that are just one report of the document."""

from collections.abc import Callable, Hashable
from functools import partial

from inspector.report.render.model import Report
from inspector.report.topics.aliases import aliases_report
from inspector.report.topics.channels import channels_report
from inspector.report.topics.collectives import collectives_report
from inspector.report.topics.problems import problems_report
from inspector.report.topics.tasks import tasks_report
from widgets.panels.base import Panel
from widgets.state import State


class Problems(Panel):
    TITLE = "Problems"
    KEY = "1"

    @staticmethod
    def is_empty_for(state: State) -> bool:
        return not state.document.verdict.diagnostics

    def builder(self) -> Callable[[], Report]:
        return partial(problems_report, self.state.document)


class Channels(Panel):
    TITLE = "Channels"
    KEY = "2"

    def builder(self) -> Callable[[], Report]:
        return partial(channels_report, self.state.document)


class Aliases(Panel):
    TITLE = "Aliases"
    KEY = "3"

    def builder(self) -> Callable[[], Report]:
        return partial(aliases_report, self.state.document)


class Collectives(Panel):
    TITLE = "Collectives"
    KEY = "7"

    def inputs(self) -> Hashable:
        return self.state.unedited

    def builder(self) -> Callable[[], Report]:
        return partial(collectives_report, self.state.document, unedited=self.state.unedited)


class Tasks(Panel):
    TITLE = "Tasks"
    KEY = "T"

    def builder(self) -> Callable[[], Report]:
        return partial(tasks_report, self.state.document)
