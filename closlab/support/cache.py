"""A cache of build products, each kept under the hash of its inputs."""

import fcntl
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from closlab.errors import RunError

ABANDONED_AFTER_S = 24 * 3600


def cache_root() -> Path:
    """`CLOSLAB_CACHE`, or closlab's folder in the user's cache."""
    if chosen := os.environ.get("CLOSLAB_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "closlab"


def content_hash(parts: Iterable[bytes | str]) -> str:
    """Hashes a sequence of inputs. Moving a boundary between two of them changes the hash."""
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogateescape") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()[:32]


def place_of(kind: str, inputs: Iterable[bytes | str]) -> Path:
    """Returns the folder in which the product of these inputs is kept, whether or not it has been built."""
    return cache_root() / kind / content_hash(inputs)


def cached(kind: str, inputs: Iterable[bytes | str], build: Callable[[Path], None]) -> Path:
    """Returns the folder that `build` fills for these inputs, and calls `build` only if it isn't there yet."""
    return fill_once(place_of(kind, inputs), build)


def fill_once(folder: Path, build: Callable[[Path], object]) -> Path:
    """Returns a folder of the cache, which `build` fills unless it is there.

    A folder appears by one rename, whole or not at all, so runs can race for it or be killed.
    """
    if folder.is_dir():
        return folder
    with writing_to_cache():
        folder.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(folder.parent)
        scratch = Path(tempfile.mkdtemp(prefix="partial-", dir=folder.parent))
        try:
            build(scratch)
            try:
                scratch.rename(folder)
            except OSError:
                if not folder.is_dir():
                    raise
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    return folder


def cached_once(kind: str, inputs: Sequence[bytes | str], build: Callable[[Path], None]) -> Path:
    """Is `cached` for a slow build: those who ask for it together wait for the first, and don't repeat its work."""
    folder = place_of(kind, inputs)
    if folder.is_dir():
        return folder
    with ExitStack() as cleanup:
        with suppress(OSError):  # the lock only saves work, and some file systems have none
            folder.parent.mkdir(parents=True, exist_ok=True)
            path = folder.with_suffix(".lock")
            lock = cleanup.enter_context(path.open("ab"))
            fcntl.flock(lock, fcntl.LOCK_EX)
            cleanup.callback(fcntl.flock, lock, fcntl.LOCK_UN)  # a forked child may still have the file open
            cleanup.callback(path.unlink, missing_ok=True)
        return cached(kind, inputs, build)


@contextmanager
def writing_to_cache() -> Iterator[None]:
    """Names the cache in a failure: a full disk's own message doesn't say which disk."""
    try:
        yield
    except OSError as error:
        raise RunError(
            f"can't write to the cache in {cache_root()}: {error.strerror}; set CLOSLAB_CACHE to another folder"
        ) from error


def _remove_abandoned(parent: Path) -> None:
    """Removes the old scratch folders of builds that were killed."""
    for scratch in parent.glob("partial-*"):
        with suppress(OSError):
            if time.time() - scratch.stat().st_mtime > ABANDONED_AFTER_S:
                shutil.rmtree(scratch)
