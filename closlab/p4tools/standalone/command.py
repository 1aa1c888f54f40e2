"""`closlab switch`, also installed as `closlab-switch-grpc`, and without P4Runtime as `closlab-switch`."""

import logging
import signal
import sys
from contextlib import ExitStack
from logging.handlers import RotatingFileHandler

from closlab.errors import CloslabError, InputError
from closlab.p4tools.standalone.log_format import LEVELS, Formatter
from closlab.p4tools.standalone.options import Options, parse_options

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_CHECK_EVERY_S = 0.2


def script() -> None:
    """The entry point of `closlab-switch-grpc`."""
    sys.exit(main(sys.argv[1:]))


def thrift_script() -> None:
    """The entry point of `closlab-switch`."""
    sys.exit(main(sys.argv[1:], grpc=False))


def main(argv: list[str], *, grpc: bool = True) -> int:
    """Runs a switch until SIGTERM or SIGINT, and gives the exit status."""
    try:
        _run(parse_options(argv, grpc))
    except CloslabError as error:
        print(f"closlab switch: {error}", file=sys.stderr)
        return error.exit_status
    except SystemExit:  # --help and --version
        pass
    return 0


def _run(options: Options) -> None:
    if sys.platform != "linux":
        raise InputError("a switch without a scenario needs Linux")
    if options.ignored:
        print(f"closlab switch: ignoring {', '.join(options.ignored)}", file=sys.stderr)
    with ExitStack() as cleanup:
        # Blocked before any thread starts, these signals reach only the wait below.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        cleanup.callback(_unblock, before)
        _start_log(options, cleanup)
        from closlab.p4tools.standalone.switch import start_switch  # slow to import

        switch = start_switch(options, cleanup)
        while not signal.sigtimedwait(_STOP_SIGNALS, _CHECK_EVERY_S):
            switch.check()


def _unblock(before: set[int | signal.Signals]) -> None:
    while signal.sigtimedwait(_STOP_SIGNALS, 0):  # a second Ctrl-C asks for nothing new
        pass
    signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_log(options: Options, cleanup: ExitStack) -> None:
    """Sets up the log. If none is asked for, errors still reach standard error, through `logging.lastResort`."""
    log = logging.getLogger("closlab")  # the Thrift server also logs
    cleanup.callback(log.setLevel, log.level)
    log.setLevel(LEVELS[options.log_level])
    handlers: list[logging.Handler] = [logging.StreamHandler(sys.stdout)] if options.log_console else []
    if options.log_file:
        try:
            handlers.append(
                RotatingFileHandler(options.log_file, "a", options.log_file_bytes, options.log_files)
            )
        except OSError as error:
            raise InputError(f"can't write {options.log_file}: {error.strerror}") from None
    for handler in handlers:
        handler.setFormatter(Formatter())
        log.addHandler(handler)
        cleanup.callback(handler.close)
        cleanup.callback(log.removeHandler, handler)
