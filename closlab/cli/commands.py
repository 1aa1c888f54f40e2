"""The table of all commands, in the order of `closlab --help`. A new command needs one line here."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple


class Command(NamedTuple):
    """Where a command's function is.

    Typer reads the function's parameters and docstring, unless the command has an `own_parser_summary`. Then the
    function takes the argument list, as a stand-in for another tool must, and returns the exit status. Its module
    is imported only when the command runs, so `closlab --help` shows that summary in place of a docstring.
    """

    module: str  # below `closlab`
    function: str
    own_parser_summary: str | None = None

    def load(self) -> Callable[..., Any]:
        """Imports the command's module, and returns its function."""
        function: Callable[..., Any] = getattr(
            importlib.import_module(f"closlab.{self.module}"), self.function
        )
        return function


COMMANDS = {
    "run": Command("cli.runs", "run"),
    "compare": Command("cli.runs", "compare"),
    "check": Command("cli.check", "check"),
    "new": Command("cli.new", "new"),
    "list": Command("cli.machine", "list_shipped"),
    "doctor": Command("cli.machine", "doctor"),
    "up": Command("cli.fabrics", "up"),
    "down": Command("cli.fabrics", "down"),
    "exec": Command("cli.fabrics", "execute"),
    "isolated": Command("cli.fabrics", "isolated"),
    "compile": Command(
        "p4tools.compile", "main", "Compile P4_16 to BMv2 JSON and P4Info; takes p4c's flags."
    ),
    "stf": Command("p4tools.stf.command", "main", "Run a packet test in p4c's STF format."),
    "switch": Command(
        "p4tools.standalone.command", "main", "Run one switch; takes simple_switch_grpc's flags."
    ),
    "cli": Command(
        "p4tools.cli", "main", "Control one switch over Thrift; takes simple_switch_CLI's commands."
    ),
    "stand-ins": Command(
        "p4tools.stand_ins.command", "main", "Put closlab on your PATH under the names of p4c and BMv2."
    ),
    "shell": Command(
        "p4tools.shell.command", "main", "Open p4runtime-shell on a switch of a running fabric."
    ),
    "plan": Command("cli.plan", "main", "Size a fabric: switches, cables, bisection, cost and power."),
    "jobs": Command("cli.jobs", "main", "Place a queue of jobs on an optical fabric and on a fat tree."),
    "explain": Command(
        "cli.explain", "main", "Say where a run's time went, or what differs between two runs."
    ),
    "report": Command("cli.report", "main", "Rebuild the report.html of a run or a comparison."),
    "trace": Command(
        "p4tools.trace.command", "main", "Follow one packet through every switch, by P4 source line."
    ),
    "top": Command("cli.top.command", "main", "Watch a running fabric's rates, queues, marks and pauses."),
    "lab": Command("cli.lab", "main", "The course: list, start and check labs."),
    "conformance": Command("p4tools.stf.conformance", "main", "Run the v1model STF tests of a p4c checkout."),
}
