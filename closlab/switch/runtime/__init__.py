"""The C that every program shares, and its binding."""

from functools import cache
from pathlib import Path
from typing import Any

from closlab.engine.chassis import PIPELINE_HEADER
from closlab.support.native import build_library, load_ffi, read_sources

ffi = load_ffi("""
    typedef struct { void *buckets; uint32_t shift, count; } Index;
    typedef struct {
        void *pipeline[4];
        void *chassis;
        uint64_t random;
        uint32_t drop_port;
        Index groups, sessions;
        uint64_t words[0];
    } Switch;
    void switch_start(Switch *);
    void switch_trace(void (*)(uint32_t, const uint64_t *));

    int table_insert(void *, int, void *, const uint64_t *, uint32_t, uint32_t);
    void table_remove(void *, int, void *, const uint64_t *, uint32_t);
    void table_free(void *, int, uint32_t);
    int page_add(uint64_t *, size_t);
    void pages_free(const uint64_t *, size_t);

    typedef struct { uint64_t now_ps, queued_ps, drops; uint32_t enq_depth, deq_depth, priorities; } Settings;
    typedef struct { uint32_t is_notification, port, priority, length; uint8_t bytes[65535]; } Output;
    void *bench_new(uint64_t);
    Settings *bench_settings(void *);
    int bench_send(void *, void *, uint32_t, const uint8_t *, uint16_t, uint16_t, uint32_t);
    int bench_take(void *, Output *);
    void bench_free(void *);
""")


@cache
def sources() -> dict[str, str]:
    """The runtime's C files and the engine's header, by name."""
    return {**read_sources(Path(__file__).parent), "pipeline.h": PIPELINE_HEADER.read_text(encoding="utf-8")}


@cache
def library(name: str) -> Any:
    """Builds and loads `tables.c` or `bench.c`, which don't depend on any program."""
    return ffi.dlopen(str(build_runtime(name)))


def build_runtime(name: str) -> Path:
    """Builds what `library` loads, unless it is in the cache."""
    files = {file: sources()[file] for file in (f"{name}.c", "state.h", "pipeline.h")}
    return build_library(f"switch-{name}", files, [f"{name}.c"])


def address_of(memory: Any) -> int:
    """A C pointer as a number."""
    return int(ffi.cast("uintptr_t", memory))
