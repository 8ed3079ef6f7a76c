"""Bytes from device to device, and one device's program."""

from collections.abc import Callable, Hashable

from inspector.report.render.model import Device, Report
from inspector.report.topics.devices import devices_report
from widgets.keys import at_once
from widgets.panels.base import Panel


class Devices(Panel):
    TITLE = "Devices"
    KEY = "5"
    HINTS = "< > another device  ⏎ pick  x export"
    BINDINGS = at_once({"less_than_sign": "turn(-1)", "greater_than_sign": "turn(1)"})

    def inputs(self) -> Hashable:
        return self.state.device, self.state.unedited

    def builder(self) -> Callable[[], Report]:
        document = self.state.document
        device = self.state.device or 0
        unedited = self.state.unedited
        return lambda: devices_report(document, device, unedited)

    def action_turn(self, steps: int) -> None:
        device = self.state.device or 0
        self.lead_to(Device((device + steps) % self.state.document.total_devices))
