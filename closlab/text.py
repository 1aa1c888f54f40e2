"""Reads text in the encodings in which editors save it."""

import codecs
from pathlib import Path

from closlab.errors import InputError

_MARKS = (  # UTF-32's mark begins with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def marked_encoding(data: bytes) -> str | None:
    """The one that a byte-order mark names."""
    return next((name for mark, name in _MARKS if data.startswith(mark)), None)


def wide_encoding(data: bytes) -> str | None:
    """That, or UTF-16 with no mark, which has a zero byte in its first character."""
    unmarked = None if b"\0" not in data[:2] else "utf-16-be" if data[0] == 0 else "utf-16-le"
    return marked_encoding(data) or unmarked


def read_bytes(path: Path, most_bytes: int) -> bytes:
    """A whole file. One that is too large, or has no end, is refused before the memory is taken."""
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: can't read it: {error.strerror}") from None
    if len(data) > most_bytes:
        raise InputError(f"{path}: it is larger than {most_bytes >> 20} MiB")
    return data


def read_text(path: Path, most_bytes: int) -> str:
    """A text file as editors save it: UTF-8 or -16, with or without a byte-order mark, or Windows-1252."""
    data = read_bytes(path, most_bytes)
    encoding = wide_encoding(data)
    for attempt in [encoding] if encoding else ["utf-8-sig", "cp1252"]:
        try:
            return data.decode(attempt).replace("\u00a0", " ")
        except UnicodeDecodeError:
            continue
    raise InputError(f"{path}: it is not text; save it as UTF-8")
