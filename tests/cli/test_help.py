"""`--help` and the reference are made of the commands' own texts."""

import click
import pytest

from inspector.cli.main import commands


def test_the_list_of_commands_cuts_no_line():
    listing = commands.get_help(click.Context(commands, terminal_width=78)).partition("Commands:")[2]
    assert [line for line in listing.splitlines() if line.endswith("...")] == []


@pytest.mark.parametrize("name", commands.list_commands(None))
def test_every_flag_says_what_it_does_and_shows_no_bounds(name):
    command = commands.get_command(None, name)
    assert [flag.name for flag in command.params if isinstance(flag, click.Option) and not flag.help] == []
    assert "<=x" not in command.get_help(click.Context(command))
