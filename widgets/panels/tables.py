"""The panels that are just one report of the document."""

from collections.abc import Callable, Hashable
from functools import partial

from inspector.report.render.model import Report
from inspector.report.topics.aliases import aliases_report
from inspector.report.topics.channels import channels_report
from inspector.report.topics.collectives import collectives_report
from inspector.report.topics.problems import problems_report
from inspector.report.topics.summary import summary_report
from inspector.report.topics.tasks import tasks_report
from inspector.session.document import Document
from widgets.panels.base import Panel


def _panel(title: str, report: Callable[[Document], Report]) -> type[Panel]:
    class Table(Panel):
        TITLE = title

        def builder(self) -> Callable[[], Report]:
            return partial(report, self.state.document)

    return Table


class Collectives(Panel):
    TITLE = "Collectives"

    def inputs(self) -> Hashable:
        return self.state.unedited

    def builder(self) -> Callable[[], Report]:
        return partial(collectives_report, self.state.document, unedited=self.state.unedited)


Problems = _panel("Problems", problems_report)
Channels = _panel("Channels", channels_report)
Aliases = _panel("Aliases", aliases_report)
Tasks = _panel("Tasks", tasks_report)
Summary = _panel("Summary", summary_report)
