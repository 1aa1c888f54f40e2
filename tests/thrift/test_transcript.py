"""One command file gives the same replies and frames on either switch, through either CLI.

replies.txt is what BMv2 1.15 and its own CLI gave, so the built-in pair is held to it where BMv2 isn't installed.
"""

import sys

import pytest

from closlab.support.real_tools import real_tool
from closlab.thrift.cli import COMMANDS
from tests.thrift.transcript import FOLDER, play

OUR_SWITCH, OUR_CLI = ([sys.executable, "-m", "closlab", command] for command in ("switch", "cli"))
REAL_SWITCH, REAL_CLI = ([real_tool(name)] for name in ("simple_switch", "simple_switch_CLI"))


@pytest.mark.mininet
@pytest.mark.parametrize(
    ("switch_command", "cli_command"),
    [
        pytest.param(OUR_SWITCH, OUR_CLI, id="built-in"),
        pytest.param(OUR_SWITCH, REAL_CLI, id="BMv2's CLI", marks=pytest.mark.bmv2),
        pytest.param(REAL_SWITCH, OUR_CLI, id="BMv2's switch", marks=pytest.mark.bmv2),
        pytest.param(REAL_SWITCH, REAL_CLI, id="BMv2", marks=pytest.mark.bmv2),
    ],
)
def test_replies_and_frames(rig, switch_command, cli_command):
    if None in (*switch_command, *cli_command):
        pytest.skip("simple_switch or simple_switch_CLI is not on PATH")
    assert play(rig, switch_command, cli_command) == (FOLDER / "replies.txt").read_text()


def test_the_file_uses_every_command():
    used = {line.partition(" ")[0] for line in (FOLDER / "commands.txt").read_text().splitlines()}
    assert COMMANDS.keys() - used == {"help"}  # whose text is our own
