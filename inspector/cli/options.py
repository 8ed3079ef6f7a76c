"""Arguments and options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


class _Number(click.types.IntParamType):
    """A whole number from `least` up. Click's own range would print its huge upper bound in `--help`."""

    def __init__(self, least: int) -> None:
        self._range = click.IntRange(least, 1 << 40)

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return "N"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        return self._range.convert(super().convert(value, param, ctx), param, ctx)


PATH = click.Path(allow_dash=True, readable=False)
FILE = click.Path(readable=False)
OUTPUT = click.Path(readable=False)  # loading a module refuses an option of this type that names one of the inputs
COUNT = _Number(1)
NUMBER = _Number(0)


def together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _split_at_commas(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [name.strip() for names in values for name in names.split(",")]


devices = click.option("--devices", type=COUNT, help="How many devices there are, if not the header's num_partitions.")
profile = click.option(
    "--profile",
    type=click.Choice(["auto", "strict", "compiler", "xla"]),
    default="auto",
    help="How strict the verifier is. The default, auto, is compiler for a compiler's dump, and strict otherwise.",
)
ignore = click.option(
    "--ignore",
    multiple=True,
    metavar="RULE",
    callback=_split_at_commas,
    help="Leave a rule out. Repeat it, or separate with commas.",
)
verifier = together(
    profile,
    click.option("--layout-sensitive", is_flag=True, help="Compare layouts too, as XLA does after layout assignment."),
    click.option("--no-mixed-precision", is_flag=True, help="Refuse operands of different floating-point types."),
    devices,
    click.option(
        "--select",
        multiple=True,
        metavar="RULE",
        callback=_split_at_commas,
        help="Also run a performance rule, as a warning. `performance` runs them all.",
    ),
    ignore,
)
path = click.argument("path", type=PATH)
module = click.option(
    "--module",
    metavar="NAME",
    help="Which module of a dump folder or file: its name or number, or a profile's program id. Of several runs in a"
    " folder the newest is read; choose another by its timestamp, or with `earlier`.",
)
choice_of_module = together(
    module,
    click.option(
        "--stage",
        metavar="STAGE",
        help="Which stage of a dump folder: a name such as before_optimizations, a step's number, or a pass.",
    ),
)
loading = together(choice_of_module, profile)
mesh = click.option(
    "--mesh",
    metavar="data=2,model=4",
    help="Name the mesh axes, major first. It may split or join the module's axes, but not resize or reorder them.",
)
chip = click.option("--chip", metavar="CHIP", help="A chip such as h100 or tpu-v5e, or a TOML file of its figures.")
trace = click.option(
    "--trace", type=FILE, metavar="FILE", help="Show measured times from this profile: a .xplane.pb file or its folder."
)
shapes = click.option(
    "--shapes", type=click.Choice(["global", "local"]), help="Read printed shapes as whole arrays, or as one device's."
)
module_output = click.option(
    "-o",
    "--output",
    type=OUTPUT,
    metavar="OUT.hlo",
    help="Write the module here, and not to standard output. A name that ends in .gz is compressed.",
)
text_or_json = click.option(
    "--format",
    "format_",
    type=click.Choice(["text", "json"]),
    default="text",
    help="Print text, which is the default, or one JSON object.",
)


def _remember_limit(context: click.Context, _option: click.Parameter, rows: int | None) -> None:
    context.meta["limit"] = rows


def row_limit() -> int | None:
    """Returns the running command's `--limit`. Only printing needs it, so commands do not pass it on."""
    context = click.get_current_context(silent=True)
    return context.meta.get("limit") if context else None


limit = click.option(
    "--limit",
    type=NUMBER,
    callback=_remember_limit,
    expose_value=False,
    help="Cut each list to its first N rows, and count the rest. Totals stay whole.",
)
all_rows = together(click.option("--all", "all_", is_flag=True, help="List every row and column of a table."), limit)
