"""Writes a student's folder, from the lab's files and closlab's own sources."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from closlab.errors import InputError
from closlab.lab.course import HANDOUT, LABS, MANIFEST, PACKAGE, Lab, shipped_labs
from closlab.lab.regions import cut
from closlab.support.text import read_text

LABEL = ".lab"  # names the lab that a folder was started from
LONGEST_LABEL = 10_000  # bytes
PRIVATE = "private:"  # before a private lab's name, which may be the same as a shipped one's


def start(lab: Lab, folder: Path, solution: bool = False) -> list[str]:
    """Fills a new or empty folder. Returns the files that have something left to do."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty, and a lab never overwrites anything: name a new folder")
    files, with_blanks = _contents(lab, solution)
    label = lab.name if lab.is_shipped else PRIVATE + lab.name
    for name, data in {**files, LABEL: _bytes(f"{label}\n")}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return [] if solution else with_blanks


def lab_of(folder: Path) -> Lab:
    """The shipped lab that a folder was started from.

    The folder may be a stranger's, and a lab's grader is Python, so the label is never taken for a path.
    """
    if not (folder / LABEL).is_file():
        raise InputError(
            f"{folder} has no {LABEL} file, so `closlab lab start` didn't make it: name its lab with --lab"
        )
    label = read_text(folder / LABEL, LONGEST_LABEL).strip()
    for lab in shipped_labs():
        if label in (lab.name, str(lab.manifest.number)):
            return lab
    raise InputError(
        f"{folder} was not started from a shipped lab, and a folder can't choose its own grader: "
        "give the path of your copy of the lab with --lab"
    )


def blanked_sources(lab: Lab) -> dict[Path, bytes]:
    """closlab's own files that hold a part of the lab's solution, each with that part blanked out."""
    names = {PurePosixPath(name).name for name in _contents(lab, False)[1]}
    files = [path for name, path in _sources(lab) if PurePosixPath(name).name in names]
    # A lab's own copy of a shipped file keeps its name, and the original holds the same answer.
    files += [PACKAGE / folder / name for folder in ("p4src", "controller") for name in names]
    contents = {}
    for path in files:
        if path.is_relative_to(PACKAGE) and not path.resolve().is_relative_to(LABS) and path.is_file():
            text, regions = cut(_text(path.read_bytes()), lab.manifest.blanks, path.name)
            if regions & lab.manifest.blanks.keys():
                contents[path.resolve()] = _bytes(text)
    return contents


def blanked(lab: Lab, path: Path) -> bytes:
    """Returns one of the lab's files as a student gets it, without the regions that hold answers."""
    return _bytes(cut(_text(path.read_bytes()), lab.manifest.blanks, path.name)[0])


def _contents(lab: Lab, solution: bool) -> tuple[dict[str, bytes], list[str]]:
    manifest, where = lab.manifest, lab.folder / MANIFEST
    files = {name: path.read_bytes() for name, path in _sources(lab)}
    regions: dict[str, set[str]] = {}
    for name, data in files.items():
        if name != HANDOUT:
            text, regions[name] = cut(_text(data), {} if solution else manifest.blanks, name)
            files[name] = _bytes(text)
    for blank in manifest.blanks:
        if not any(blank in names for names in regions.values()):
            raise InputError(f"{where}: none of the lab's files has a region marked <lab {blank}>")
    for name, changes in manifest.rewrites.items():
        text = _text(files.get(name, b""))
        for old, new in changes.items():
            if text.count(old) != 1:
                raise InputError(f"{where}: {old!r} must be in {name} once, not {text.count(old)} times")
            text = text.replace(old, new)
        files[name] = _bytes(text)
    return files, [name for name, names in regions.items() if names & manifest.blanks.keys()]


def _sources(lab: Lab) -> Iterator[tuple[str, Path]]:
    for name, source in {HANDOUT: HANDOUT, **lab.manifest.given, **lab.manifest.yours}.items():
        path = lab.source(source)
        if path.is_file():
            yield name, path
        else:
            inner = (file for file in sorted(path.rglob("*")) if "__pycache__" not in file.parts)
            yield from ((f"{name}/{file.relative_to(path)}", file) for file in inner if file.is_file())


def _text(data: bytes) -> str:
    """Decodes a file so that binary ones, such as pictures and captures, survive the round trip unchanged."""
    return data.decode(errors="surrogateescape")


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
