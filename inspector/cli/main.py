"""The entry point, and how every failure ends."""

import atexit
import io
import os
import re
import sys
from importlib import import_module
from typing import TYPE_CHECKING

import click

from inspector import __version__
from inspector.base.errors import HloError
from inspector.base.formatting import did_you_mean
from inspector.base.gc_policy import collector_off_until_exit
from inspector.cli.output import FAILED, INTERRUPTED, print_messages, tell
from inspector.cli.streams import abandon, prepare_streams

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_FILES = {
    "ui": "open",
    "verify": "verify rules",
    "reports": "summary advise cost show collectives memory aliases shardings channels reach tasks",
    "outline": "outline timeline",
    "planning": "what-if plan",
    "graph": "graph",
    "export": "report convert",
    "partition_and_extract": "partition extract",
    "diff_and_passes": "diff passes",
}
_COMMANDS = {command: file for file, commands in _FILES.items() for command in commands.split()}


def _refuse_mistyped_command(ctx: click.Context, args: list[str]) -> None:
    word = args[0]
    if not re.fullmatch(r"[A-Za-z][\w-]*", word) or os.path.exists(word):
        return
    hint = did_you_mean(word, _COMMANDS)
    if hint or len(args) > 1:
        advice = hint or f"the commands are {', '.join(_COMMANDS)}"
        raise click.UsageError(f"there is no command or file {word}; {advice}", ctx)


class _Commands(click.Group):
    """Loads only the command that is run, and takes anything else for a path to open."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _COMMANDS:
            return None
        commands = vars(import_module(f"inspector.cli.{_COMMANDS[name]}")).values()
        return next(command for command in commands if isinstance(command, click.Command) and command.name == name)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        return super().shell_complete(ctx, incomplete) or [CompletionItem(incomplete, type="file")]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*_COMMANDS, "-h", "--help", "--version") and not ctx.resilient_parsing:
            _refuse_mistyped_command(ctx, args)
            args = ["open", *args]
        return super().parse_args(ctx, args)


@click.group(
    cls=_Commands,
    subcommand_metavar="PATH | COMMAND [ARGS]...",
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="hlo-inspect", message="%(prog)s %(version)s")
def commands() -> None:
    """Read, verify, partition and draw XLA's HLO.

    `hlo-inspect PATH` opens a file, a dump folder or - in the terminal UI. A file holds HLO text, a proto, a profile,
    StableHLO or an out-of-memory report.
    """


def run(arguments: list[str]) -> int:
    try:
        return int(commands.main(arguments, "hlo-inspect", standalone_mode=False) or 0)
    except SystemExit as stop:
        return int(stop.code or 0)
    except click.ClickException as error:
        shown = io.StringIO()
        error.show(shown)
        print_messages(shown.getvalue().splitlines())
    except (click.Abort, KeyboardInterrupt):
        return INTERRUPTED
    except HloError as error:
        tell(str(error))
    except MemoryError:
        tell("there is not enough memory for this")
    except OSError as error:
        tell(f"{error.filename or 'the system refused'}: {error.strerror or error}")
    except Exception as error:
        if os.environ.get("HLO_INSPECT_TRACEBACK"):
            raise
        tell(f"internal error: {type(error).__name__}: {error} (HLO_INSPECT_TRACEBACK=1 shows where)")
    return FAILED


def _leave(statuses: list[int]) -> None:
    """Ends the process without taking its modules apart, which would add a twentieth to a short run."""
    for status in statuses:
        os._exit(status)


def main() -> None:
    statuses: list[int] = []
    atexit.register(_leave, statuses)  # before any library's handler, so that it runs after them
    prepare_streams()
    with collector_off_until_exit():
        status = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError:  # what click could not write, such as --help; `run` has said so
        abandon(sys.stdout)
        status = FAILED
    statuses.append(status)
    sys.exit(status)
