"""A comparison's folder while it is being filled: which runs are there already, and who may add to it."""

import fcntl
import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from closlab.comparison.job import Failure, Job
from closlab.comparison.plan import Plan, Planned
from closlab.comparison.table import failed_summary
from closlab.errors import InputError
from closlab.fabric import Out
from closlab.results.folder import UNFINISHED, give_up_folder, naming_a_full_disk, new_folder
from closlab.results.result import Result
from closlab.results.stored import write_json

LOCK_PATIENCE_S = 2  # the workers of a killed comparison hold its lock until they notice


class SavedRuns:
    """A comparison's folder.

    Its file `UNFINISHED` holds the plan's digest, and the process that fills it locks that.
    """

    def __init__(self, plan: Plan, out: Out) -> None:
        self._conditions = plan.conditions
        digest = plan.digest.encode()
        given = None if out is None else Path(out).expanduser()
        for marker in [given / UNFINISHED, *sorted(given.glob(f"*/{UNFINISHED}"))] if given else []:
            if lock := _take_over(marker, digest):
                self.folder, self._lock = marker.parent, lock
                return
        # A run's folder is emptied before each attempt, so none may be there from before.
        crowded = bool(given and any(re.search(r"-seed\d+$", path.name) for path in given.glob("*")))
        self.folder = new_folder(plan.conditions.name, out, inside=crowded)
        with naming_a_full_disk(self.folder):
            self._lock = (self.folder / UNFINISHED).open("xb", buffering=0)
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            self._lock.write(digest)

    def earlier(self, run: Planned) -> Result | None:
        """Returns the result of exactly this run, if an earlier attempt at the comparison finished it."""
        with suppress(InputError):
            result = Result(self.folder / run.folder_name)
            if isinstance(run.job, Job) and result.get("digest") == run.job.digest:
                return result if result["folder"] == str(result.folder.absolute()) else self.record(run, None)
        return None

    def clear(self, run: Planned) -> Path:
        """Removes whatever an earlier attempt left in a run's folder, and returns the folder's path."""
        folder = self.folder / run.folder_name
        if folder.exists():
            shutil.rmtree(folder, ignore_errors=True)
        return folder

    def record(self, run: Planned, failure: Failure | None) -> Result:
        """Completes the run's summary. One with a `digest` is never run again, so an interrupted one gets none."""
        folder = self.folder / run.folder_name
        if failure:
            folder.mkdir(exist_ok=True)
            summary = failed_summary(self._conditions, run, failure)
        else:
            assert isinstance(run.job, Job)
            summary = Result(folder).summary
            if not summary["interrupted"]:
                summary["digest"] = run.job.digest
        summary |= {
            "folder": str(folder.absolute()),
            "variant": run.variant.name,
            "varied": run.variant.varied,
        }
        write_json(folder / "summary.json", summary)
        return Result(folder)

    def finish(self) -> None:
        """Marks the comparison as finished, and removes its folder if that is empty."""
        (self.folder / UNFINISHED).unlink()
        give_up_folder(self.folder)

    def close(self) -> None:
        self._lock.close()


def _take_over(marker: Path, digest: bytes) -> BinaryIO | None:
    """Locks and returns an `UNFINISHED` file, if it belongs to the same plan and no other process holds it."""
    try:
        file = marker.open("r+b", buffering=0)
    except OSError:
        return None
    deadline_s = time.monotonic() + LOCK_PATIENCE_S
    is_same = file.read() == digest
    while is_same and time.monotonic() < deadline_s:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.05)
            continue
        if os.fstat(file.fileno()).st_nlink:  # it wasn't finished meanwhile
            return file
        break
    file.close()
    return None
