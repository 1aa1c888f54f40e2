"""Starts a function in a sandbox of bubblewrap's, watches its memory, and ends it with all that it started."""

import json
import os
import resource
import secrets
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from closlab.confine import view
from closlab.errors import InputError

_NAMESPACES = ("--unshare-ipc", "--unshare-pid", "--unshare-net", "--unshare-uts", "--unshare-cgroup-try")
_DEVICES = ("/dev/null", "/dev/random", "/dev/urandom")  # a shared mapping of /dev/zero would hide memory
_SPARE_USERS = range(0x7000_0000, 0x7F00_0000)  # ids that no distribution gives out
_TRIAL_S = 120


class NoSandboxError(InputError):
    """This machine can't give a sandbox. The message says why."""


@dataclass(frozen=True)
class Limits:
    """What one sandbox may use. Its files are in memory too, and may take half as much again."""

    memory_bytes: int
    cores: tuple[int, ...] = ()  # none: any


class Sandboxed:
    """A call of `module:function` with text for its arguments, in a sandbox of its own.

    `mounts` are bubblewrap's arguments for the files that it sees, and `keep` the descriptors that it inherits.
    """

    def __init__(
        self,
        call: Sequence[str],
        mounts: Sequence[str],
        limits: Limits,
        keep: Sequence[int] = (),
        errors: IO[Any] | None = None,
    ) -> None:
        # The kernel never limits the number of root's processes, so root's sandboxes each get a user of their own.
        user = secrets.choice(_SPARE_USERS) if _is_real_root() else None
        rights = ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"] if user else ["--unshare-user"]
        settings = json.dumps({"user": user, "memory_bytes": limits.memory_bytes, "cores": limits.cores})
        command = [
            _bubblewrap(),
            *_NAMESPACES,
            *("--cap-drop", "ALL", *rights),
            *("--die-with-parent", "--new-session", "--as-pid-1", "--hostname", "closlab"),
            *("--proc", "/proc", "--dir", "/dev", "--symlink", "/proc/self/fd", "/dev/fd"),
            *(word for device in _DEVICES for word in ("--dev-bind", device, device)),
            *("--perms", "1777", "--size", str(limits.memory_bytes // 2), "--tmpfs", str(view.SCRATCH)),
            *mounts,
            *("--remount-ro", "/", "--chdir", "/"),
            *(sys.executable, "-m", "closlab.confine.inside", settings, *call),
        ]
        self._process = subprocess.Popen(
            command,
            env=view.environment(),
            pass_fds=keep,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors or subprocess.DEVNULL,
            start_new_session=True,
        )

    def status(self, wait_s: float = 0) -> int | None:
        """Returns the exit status, which is negative for a signal, or None while it runs."""
        try:
            status = self._process.wait(wait_s)
        except subprocess.TimeoutExpired:
            return None
        return 128 - status if 128 < status < 128 + signal.NSIG else status

    def takes_more_than(self, memory_bytes: int) -> bool:
        """Whether its processes together have allocated and touched more. The exact count is the slower one."""
        family = _family(self._process.pid)
        return all(sum(map(count, family)) > memory_bytes for count in (_resident_bytes, _proportional_bytes))

    def close(self) -> None:
        """Ends it. When a sandbox's first process ends, the kernel ends all the others."""
        if self._process.poll() is None:
            for first in _children(self._process.pid):
                with suppress(ProcessLookupError):
                    os.kill(first, signal.SIGKILL)
                self.status(wait_s=5)
            self._process.kill()
            self._process.wait()


def try_out(mounts: Sequence[str], limits: Limits, errors: IO[bytes]) -> None:
    """Raises `NoSandboxError` unless a sandbox starts, its limits hold, and closlab and the C compiler work in it."""
    _bubblewrap()
    if not Path("/proc/thread-self/children").exists():
        raise NoSandboxError("this kernel doesn't list a process's children, so memory can't be limited")
    trial = Sandboxed(["closlab.confine.server:try_out"], mounts, limits, errors=errors)
    try:
        status = trial.status(_TRIAL_S)
    finally:
        trial.close()
    if status != 0:
        errors.seek(0)
        said = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise NoSandboxError(f"a trial of bubblewrap failed ({said or 'it gave no reason'}){_hint(said)}")


def _hint(said: str) -> str:
    if "Unknown option" in said:
        return "; install bubblewrap 0.8 or later"
    if said.startswith("bwrap:") and any(word in said for word in ("namespace", "ermission", "permitted")):
        return "; containers and AppArmor often forbid the namespaces that it needs"
    if _is_real_root() and ("Permission" in said or "No module" in said):
        return "; root's sandboxes run as other users, so all users must be able to read Python's and closlab's files"
    return ""


def _bubblewrap() -> str:
    if sys.platform != "linux":
        raise NoSandboxError("bubblewrap needs Linux")
    if path := shutil.which("bwrap"):
        return path
    raise NoSandboxError("bubblewrap's `bwrap` is not on PATH (sudo apt install bubblewrap)")


def _is_real_root() -> bool:
    """Whether this process may become any user. The root of a rootless container may not, and needn't."""
    _, _, mapped, *_ = Path("/proc/self/uid_map").read_text().split()
    return os.geteuid() == 0 and int(mapped) > _SPARE_USERS.stop


def _of_threads(pid: int, file: str) -> Iterator[list[str]]:
    """The words in a file that each of a process's threads has under /proc. Any of them may end meanwhile."""
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError):
                yield Path(f"/proc/{pid}/task/{thread}/{file}").read_text().split()


def _children(pid: int) -> list[int]:
    return [int(child) for children in _of_threads(pid, "children") for child in children]


def _family(pid: int) -> list[int]:
    """A process and its descendants. A sandbox's first process adopts the orphans, so none can leave."""
    family = [pid]
    for member in family:
        family += _children(member)
    return family


def _resident_bytes(pid: int) -> int:
    """Counts in full what a process shares since a fork. An ended main thread shows nothing, so all are asked."""
    pages = (int(words[1]) - int(words[2]) for words in _of_threads(pid, "statm") if words)
    return max(pages, default=0) * resource.getpagesize()


def _proportional_bytes(pid: int) -> int:
    """Divides each shared page among the processes that have it, where the kernel tells."""
    for words in _of_threads(pid, "smaps_rollup"):
        if "Pss_Anon:" in words:
            return 1024 * int(words[words.index("Pss_Anon:") + 1])
    return _resident_bytes(pid)
