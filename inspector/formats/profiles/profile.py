"""The modules that a profile holds, each with its measured times."""

from inspector.base.errors import HloError, InputError
from inspector.base.formatting import listed
from inspector.base.gc_policy import collector_paused
from inspector.formats.artifacts import EVERY_MODULE, Converted, Device, Measured, Timing
from inspector.formats.profiles.events import Program, Recording
from inspector.formats.profiles.planes import Plane, name_and_id
from inspector.formats.protos.convert import convert_binary
from inspector.formats.protos.schema import Message, decoded
from inspector.text.parser import Progress

_SECONDS_PER_PS = 1e-12


def _embedded_modules(space: Message) -> dict[str, tuple[str, bytes]]:
    """Each program's name and HloProto, by id."""
    modules = {}
    for message in space.planes:
        if message.name == "/host:metadata":
            plane = Plane(message)
            for entry in message.event_metadata:
                named = name_and_id(entry.value.name)
                proto = plane.stats(entry.value.stats).get("Hlo Proto")
                if named and proto and isinstance(proto, bytes):
                    modules[named[1]] = named[0], proto
    return modules


class Profile:
    """Its programs go by their ids, since names repeat."""

    def __init__(self) -> None:
        self.programs: dict[str, Program] = {}
        self.protos: dict[str, bytes] = {}
        self._device = Device(platform="CPU")
        self._hosts = 0
        self._unattributed_ps = 0

    @collector_paused()
    def add_host(self, data: bytes, progress: Progress = None) -> None:
        """Adds one `.xplane.pb` file's content. Raises `InputError`."""
        try:
            space = decoded("XSpace", data)
        except InputError:
            raise InputError("it begins as a profile does, but is cut off or damaged") from None
        recording = Recording(space, self._hosts, progress)
        embedded = _embedded_modules(space)
        for key, (name, _) in embedded.items():
            recording.programs[key].name = name
        for key, program in recording.programs.items():
            proto = embedded[key][1] if key in embedded else None
            if key in self.programs and self.programs[key].name != program.name:
                key = f"{key}-host{self._hosts}"  # except on TPUs, each process numbers its own programs
            if self.programs.setdefault(key, program) is not program:
                self.programs[key].add(program)
            if proto:
                self.protos.setdefault(key, proto)
        if not self._device.kind and recording.programs:
            self._device = recording.device
        self._unattributed_ps += recording.unattributed.self_ps
        self._hosts += 1

    def longest_first(self) -> list[str]:
        """The ids. Those that did not run are in order of size."""
        return sorted(self.programs, key=lambda key: (-self.programs[key].self_ps, -len(self.protos.get(key, b""))))

    def title(self, key: str) -> str:
        return f"{self.programs[key].name or 'a module'} ({key})"

    def measured(self, key: str) -> Measured | None:
        """None if the program did not run while the profile was recorded."""
        program = self.programs[key]
        if not program.devices:
            return None
        timings = {
            name: Timing(
                self_seconds=max(0, tally.self_ps) * _SECONDS_PER_PS,
                executions=min(tally.launches.values()),
                overlapped_seconds=tally.overlapped_ps * _SECONDS_PER_PS,
                transfer_seconds=tally.transfer_ps * _SECONDS_PER_PS,
                transfers=tally.transfers,
            )
            for name, tally in program.instructions.items()
            if tally.launches
        }
        surplus_ps = sum(tally.surplus_ps for tally in program.instructions.values())
        return Measured(
            program_id=key,
            device=self._device,
            devices=len(program.devices),
            runs=sum(map(len, program.runs.values())) or None,
            instructions=timings,
            busy_seconds=(program.self_ps - surplus_ps) * _SECONDS_PER_PS,
            between_seconds=max(0, program.run_ps - program.self_ps) * _SECONDS_PER_PS if program.run_ps else None,
            unattributed_seconds=self._unattributed_ps * _SECONDS_PER_PS,
        )

    def converted(self, key: str, others: tuple[str, ...] = ()) -> Converted:
        try:
            one = convert_binary(self.protos[key], "a profile")
        except InputError as error:
            raise InputError(f"cannot read its module {self.title(key)}: {error}") from None
        conversion = one.conversion._replace(other_modules=others, program_id=key)
        return Converted(one.text, conversion, one.artifacts._replace(measured=self.measured(key)))

    def modules(self, wanted: str | None) -> list[Converted]:
        """`wanted` is a name or a program id. Of several, and by default, the one that took most time is chosen."""
        held = [key for key in self.longest_first() if key in self.protos]
        if not held:
            raise InputError("it is a profile with no module in it; open the module's dump, and give this with --trace")
        if wanted == EVERY_MODULE:
            return [self.converted(key) for key in held]
        chosen = next((key for key in held if wanted in (None, key, self.programs[key].name, self.title(key))), None)
        if chosen is None:
            titles = listed([self.title(key) for key in held], 20)
            raise HloError(f"there is no module {wanted}; choose a name or a program id from {titles}")
        return [self.converted(chosen, tuple(self.title(key) for key in held if key != chosen))]
