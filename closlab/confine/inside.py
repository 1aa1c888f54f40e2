"""A sandbox's first process: `python -m closlab.confine.inside SETTINGS MODULE:FUNCTION ARGUMENT...`.

It sets the limits, calls the function in a child, and ends with that child's status.
"""

import ctypes
import errno
import gc
import importlib
import json
import os
import resource
import signal
import sys
from pathlib import Path

from closlab.confine.view import BUILT, CACHE, SCRATCH

MOST_PROCESSES = 32  # threads count too
MOST_OPEN_FILES = 256

_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE = 1, 4
_CLONE_NEWUSER = 0x1000_0000
_SHARED_ANONYMOUS = 0x21  # mmap's MAP_SHARED | MAP_ANONYMOUS
_AF_VSOCK = 40

# libseccomp's constants.
_ALLOW, _FAIL_WITH, _MASKED_EQUAL = 0x7FFF_0000, 0x0005_0000, 7

_FORBIDDEN = (
    # These take memory that no process is charged for.
    *("memfd_create", "memfd_secret", "shmget", "msgget", "semget", "mq_open", "io_uring_setup", "bpf"),
    # In a user namespace of its own, a process could mount a file system of any size.
    *("unshare", "clone3"),
    # These reach the user's keys, another process or another core.
    *("add_key", "keyctl", "request_key", "ptrace", "process_vm_writev", "pidfd_getfd", "sched_setaffinity"),
)
# Calls that are forbidden if an argument, under a mask, has a value.
_FORBIDDEN_WITH = {
    "clone": (0, _CLONE_NEWUSER, _CLONE_NEWUSER),
    "mmap": (3, _SHARED_ANONYMOUS, _SHARED_ANONYMOUS),  # it stays allocated while one page of it is mapped
    "socket": (0, 0xFFFF_FFFF, _AF_VSOCK),  # no network namespace keeps it from a virtual machine's host
}


class _Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    )


def main(settings_json: str, call: str, *arguments: str) -> None:
    del sys.path[0]  # the current folder
    settings = json.loads(settings_json)
    Path("/proc/self/oom_score_adj").write_text("1000")  # if the machine runs short, a sandbox goes first
    if settings["cores"]:
        os.sched_setaffinity(0, settings["cores"])
    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    libc.prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0))  # so the child can't write to this process through /proc
    _forbid_system_calls()
    if child := os.fork():
        _wait_for(child)
    if user := settings["user"]:
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)
    _set_limits(settings["memory_bytes"])
    os.chdir(SCRATCH)
    _fill_cache()
    gc.set_threshold(50_000)  # at the default, garbage collection takes a tenth of a short run
    module, _, function = call.partition(":")
    getattr(importlib.import_module(module), function)(*arguments)
    os._exit(0)


def _wait_for(child: int) -> None:
    while True:
        pid, status = os.wait()
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            os._exit(code if code >= 0 else 128 - code)


def _forbid_system_calls() -> None:
    """They fail as if the kernel lacked them, which makes the C library fall back on older ones."""
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(_ALLOW))
    for name, condition in {**dict.fromkeys(_FORBIDDEN), **_FORBIDDEN_WITH}.items():
        number = seccomp.seccomp_syscall_resolve_name(name.encode())
        tests = [_Comparison(condition[0], _MASKED_EQUAL, *condition[1:])] if condition else []
        array = (_Comparison * len(tests))(*tests)
        if number != -1 and seccomp.seccomp_rule_add_array(
            rules, _FAIL_WITH | errno.ENOSYS, number, len(tests), array
        ):
            sys.exit(f"libseccomp can't forbid {name}")
    if seccomp.seccomp_load(rules):
        sys.exit("the kernel has no seccomp filters")


def _set_limits(memory_bytes: int) -> None:
    for kind, most in (
        (resource.RLIMIT_AS, memory_bytes),
        (resource.RLIMIT_FSIZE, memory_bytes // 2),
        (resource.RLIMIT_NOFILE, MOST_OPEN_FILES),
        (resource.RLIMIT_NPROC, MOST_PROCESSES),
        (resource.RLIMIT_CORE, 0),
    ):
        hard = resource.getrlimit(kind)[1]
        lower = most if hard == resource.RLIM_INFINITY else min(most, hard)
        resource.setrlimit(kind, (lower, lower))
    if not _is_process_limit_enforced():
        sys.exit("the kernel doesn't limit this user's processes")


def _is_process_limit_enforced() -> bool:
    before = resource.getrlimit(resource.RLIMIT_NPROC)
    resource.setrlimit(resource.RLIMIT_NPROC, (1, before[1]))
    try:
        if os.fork() == 0:
            os._exit(0)
    except BlockingIOError:
        return True
    finally:
        resource.setrlimit(resource.RLIMIT_NPROC, before)
    return False


def _fill_cache() -> None:
    """Links each ready-made product into this sandbox's own cache."""
    for product in BUILT.glob("*/*"):
        place = CACHE / product.relative_to(BUILT)
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(product)


if __name__ == "__main__":
    main(*sys.argv[1:])
