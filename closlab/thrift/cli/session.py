"""Runs command lines against one switch, and completes them."""

import inspect
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import Any, Literal, NamedTuple, TypeVar

from thriftpy2.thrift import TException

from closlab.errors import InputError
from closlab.thrift.outline import Named, Outline
from closlab.thrift.wire import describe_refusal

# A command changes the program's state, only shows something, or acts on the switch or the machine around it.
Effect = Literal["writes", "shows", "other"]
Function = TypeVar("Function", bound=Callable[..., None])

_COMMENTS = ("#", "//")
_UNSUPPORTED = {
    "shell": "commands reach only the switch",
    "serialize_state": "keep the commands that made the state instead",
    "set_toeplitz_hash_key": "the built-in switch has no Toeplitz hash",
}


class Command(NamedTuple):
    """A command. Its function takes the session and the line's words, and its docstring is the help."""

    function: Callable[..., None]
    arguments: str
    effect: Effect

    @property
    def name(self) -> str:
        """The word that a line starts with."""
        return self.function.__name__

    @property
    def usage(self) -> str:
        """The command's name, with a placeholder for each argument."""
        return f"{self.name} {self.arguments}".strip()

    def check(self, words: list[str], usage: str) -> None:
        """Refuses too few or too many arguments."""
        try:
            inspect.signature(self.function).bind(None, *words)
        except TypeError:
            raise CommandError(f"Error: Wrong number of args; write {usage}") from None


COMMANDS: dict[str, Command] = {}


def command(arguments: str = "", effect: Effect = "writes") -> Callable[[Function], Function]:
    """Registers a function as the command of its name. Placeholders such as TABLE also decide what is completed."""

    def register(function: Function) -> Function:
        COMMANDS[function.__name__] = Command(function, arguments, effect)
        return function

    return register


class CommandError(InputError):
    """A line that failed. Its message is the whole reply."""


class Session:
    """`switch` has the Thrift calls as methods, without their `cxt_id`. `say` gets each line of the replies."""

    def __init__(self, switch: Any, outline: Outline, say: Callable[[str], None]) -> None:
        self.switch = switch
        self.outline = outline
        self.say = say

    def run(self, line: str) -> None:
        """Runs one line, or raises `CommandError`."""
        if found := parse_line(line):
            self.execute(*found)

    def execute(self, command: Command, words: list[str]) -> None:
        """Runs a parsed line, or raises `CommandError`."""
        try:
            command.function(self, *words)
        except CommandError:
            raise
        except InputError as error:
            raise CommandError(f"Error: {error}") from None
        except TException as error:
            raise CommandError(describe_refusal(error)) from None

    def complete(self, before: str) -> list[str]:
        """Returns the words that could finish the last word of this text."""
        *words, start = [*before.split(), ""] if before[-1:].isspace() or not before else before.split()
        choices: Iterable[str] = COMMANDS
        if words:
            places = COMMANDS[words[0]].usage.split() if words[0] in COMMANDS else []
            place = places[len(words)].strip("[]") if len(words) < len(places) else ""
            if place != "COMMAND":
                names = self._names(place, places, words)
                choices = [*names.items, *(names.short_names() if start else ())] if names else []
        return sorted({choice for choice in choices if choice.startswith(start)})

    def _names(self, place: str, places: list[str], words: list[str]) -> Named[Any] | None:
        outline = self.outline
        kinds: dict[str, Named[Any]] = {
            "TABLE": outline.tables,
            "PROFILE": outline.profiles,
            "COUNTER": outline.counters,
            "METER": outline.meters,
            "REGISTER": outline.registers,
            "VALUE_SET": outline.value_sets,
            "CRC16": outline.crcs[16],
            "CRC32": outline.crcs[32],
        }
        if place != "ACTION":
            return kinds.get(place)
        try:
            actions: Named[Any] = kinds[places[1]].find(words[1]).actions
        except InputError:
            return None
        return actions


def parse_line(line: str) -> tuple[Command, list[str]] | None:
    """Returns a line's command and its arguments, or None if it is blank or a comment."""
    words = line.split()
    del words[next((at for at, word in enumerate(words) if word.startswith(_COMMENTS)), len(words)) :]
    if not words:
        return None
    found = find_command("help" if words[0] == "?" else words[0])
    found.check(words[1:], found.usage)
    return found, words[1:]


def find_command(name: str) -> Command:
    """Returns the command of this name, or raises `CommandError`."""
    if name in _UNSUPPORTED:
        raise CommandError(f"Error: {name} is not supported: {_UNSUPPORTED[name]}")
    if name not in COMMANDS:
        close = get_close_matches(name.lower(), COMMANDS, n=1)
        hint = f"did you mean {close[0]!r}?" if close else "`help` lists the commands"
        raise CommandError(f"*** Unknown syntax: {name[:80]}; {hint}")
    return COMMANDS[name]
