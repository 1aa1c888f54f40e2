"""BMv2's log levels, and the form of its lines."""

import logging

TRACE = 5  # the level below logging.DEBUG
LEVELS = {
    "trace": TRACE,
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warn": logging.WARNING,
    "error": logging.ERROR,
    "off": logging.CRITICAL,
}
OUT_OF_RANGE = "Priority out of range, dropping packet"

Line = tuple[int, str]  # a level and a text


class Formatter(logging.Formatter):
    """Writes BMv2's prefix before each line. For speed, one record has all the `lines` of a pass, and a `tag`."""

    def format(self, record: logging.LogRecord) -> str:
        time = f"{self.formatTime(record, '%H:%M:%S')}.{int(record.msecs):03}"
        lines: list[Line] = getattr(record, "lines", None) or [(record.levelno, record.getMessage())]
        rest = f"[thread {record.process}] {getattr(record, 'tag', '')}"
        prefixes = {level: f"[{time}] [bmv2] [{_letter(level)}] {rest}" for level in dict(lines)}
        return "\n".join([prefixes[level] + text for level, text in lines])


def _letter(level: int) -> str:
    return "T" if level == TRACE else logging.getLevelName(level)[0]
