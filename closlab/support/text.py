"""Reads text in the encodings in which editors save it."""

import re
from contextlib import suppress
from pathlib import Path

from closlab.errors import InputError

# With a free choice, a short file's "5µs" in Windows-1252 would be taken for Czech or Korean.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


def decode_text(data: bytes) -> str | None:
    """The text that a file's bytes hold, or None if they are binary data."""
    if not _CONTROL_BYTE.search(data):  # plain UTF-8 needs no guessing, and chardet is slow to import
        with suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig")
    import chardet

    encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"]
    text = data.decode(encoding, errors="replace") if encoding else None
    return None if text is None or "\0" in text else text


def read_bytes(path: Path, most_bytes: int) -> bytes:
    """Reads a whole file. One that is too large, or has no end, is refused before it fills the memory."""
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: can't read it: {error.strerror}") from None
    if len(data) > most_bytes:
        raise InputError(f"{path}: it is larger than {most_bytes >> 20} MiB")
    return data


def read_text(path: Path, most_bytes: int) -> str:
    """Reads a text file as editors save it: UTF-8 or -16, with or without a byte-order mark, or Windows-1252."""
    text = decode_text(read_bytes(path, most_bytes))
    if text is None:
        raise InputError(f"{path}: it is not text; save it as UTF-8")
    return text.replace("\u00a0", " ")


def printable(text: str) -> str:
    """Replaces control characters, so that a user's name or message can't redraw the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)
