"""Finds the students' folders in what they handed in, and copies one without anything that leads out of it."""

import heapq
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from closlab.lab.course import Lab

MOST_BYTES = 32 * 2**20
MOST_FILES = 2000
DEEPEST = 16  # folders
DEEPEST_WRAPPING = 4  # folders round the work, as unpacked archives leave them

_SOURCES = (".py", ".p4", ".c", ".h")
_BUILT = (".pyc", ".so")  # an `import` would run these without any source


def is_clutter(path: Path) -> bool:
    """Whether a tool made this folder, and no student or instructor wrote it."""
    is_environment = os.path.isfile(path / "pyvenv.cfg")
    return path.name.startswith(".") or path.name in ("__MACOSX", "__pycache__") or is_environment


def find_work(lab: Lab, folder: Path) -> Path:
    """Returns the folder that has the lab's files: this one, or else the only one that is nearest below it."""
    level = [folder]
    for _ in range(DEEPEST_WRAPPING + 1):
        found = [each for each in level if any(os.path.lexists(each / name) for name in lab.manifest.yours)]
        if found:
            return found[0] if len(found) == 1 else folder
        inner = (path for each in level for path in _listed(each))
        level = [path for path in inner if _is_real_folder(path) and not is_clutter(path)][:MOST_FILES]
    return folder


def copy_work(lab: Lab, folder: Path, copy: Path) -> list[str]:
    """Copies a student's regular files, first those that the lab asks for. Returns notes on what the copy lacks.

    A symbolic link counts as its target if that is a file or a folder of the same student's.
    """
    root, asked_for = folder.resolve(), {Path(name).parts[0] for name in lab.manifest.yours}
    notes: dict[str, Path] = {}  # the first file that was left out for each reason
    room_bytes = MOST_BYTES
    waiting: list[tuple[bool, int, Path]] = []

    def enter(inner: Path) -> None:
        make_readable_folder(copy / inner)
        for name in (inner / path.name for path in _listed(root / inner)):
            heapq.heappush(waiting, (name.parts[0] not in asked_for, len(name.parts), name))

    enter(Path())
    for _ in range(MOST_FILES):
        if not waiting:
            break
        is_extra, depth, name = heapq.heappop(waiting)
        source, why = Path(os.path.realpath(root / name)), ""
        try:
            if not source.is_relative_to(root):
                why = "it is a link to something outside the folder"
            elif source.is_dir():
                if depth < DEEPEST and not (is_extra and is_clutter(source)):
                    enter(name)
            elif (size := source.stat().st_size) > room_bytes:
                why = f"a submission may have {MOST_BYTES >> 20} MiB"
            elif source.is_file() and name.suffix not in _BUILT:
                copy_readable_file(source, copy / name)
                room_bytes -= size
        except OSError as error:
            why = str(error.strerror).lower()
        if why and (not is_extra or name.suffix in _SOURCES):
            notes.setdefault(why, name)
    for is_extra, _, name in waiting:
        if not is_extra:
            notes.setdefault(f"a submission may have {MOST_FILES:,} files", name)
    missing = [name for name in lab.manifest.yours if not os.path.lexists(root / name)]
    absent = [f"The folder has no {' and no '.join(missing)}."] if missing else []
    return absent + [f"{name} was left out: {why}." for why, name in notes.items()]


def copy_readable(folder: Path, copy: Path, without: Collection[Path] = ()) -> None:
    """Copies one of the instructor's own folders, so that a sandbox's user can read it."""
    make_readable_folder(copy)
    for path in folder.iterdir():
        if path.is_file():
            copy_readable_file(path, copy / path.name)
        elif path.is_dir() and not is_clutter(path) and path.resolve() not in without:
            copy_readable(path, copy / path.name, without)


def make_readable_folder(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    folder.chmod(0o755)


def copy_readable_file(file: Path, copy: Path) -> None:
    copy.write_bytes(file.read_bytes())
    copy.chmod(0o755 if file.stat().st_mode & 0o100 else 0o644)


def _listed(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(folder.iterdir())
    return []


def _is_real_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)
