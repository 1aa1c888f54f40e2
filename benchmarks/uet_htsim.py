"""Compares Ultra Ethernet with the consortium's simulator: the tables of docs/concepts/ultra-ethernet.md."""

import argparse
import json
import statistics
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from agreement.uet import Figures, SetUp, htsim_command, htsim_figures, run_closlab, run_htsim, scenario
from fidelity import show
from timing import floor_command, hops_of, run_command, timed

SEEDS = (1, 2, 3)
PERMUTATION = SetUp()
SMALL = SetUp(leaves=8, hosts_per_leaf=4, spines=4)
INCAST = SetUp(traffic="incast", size_bytes=1_000_000)
THREE_TIERS = SetUp(leaves=16, hosts_per_leaf=4, pods=4, spines=4, cores_per_plane=4)

# Each is run with all three controls.
FABRICS = {
    "Permutation": PERMUTATION,
    "One slow spine": replace(PERMUTATION, slow_spines=1),
    "Incast of 32": INCAST,
    "25 Gb/s": replace(SMALL, gbps=25, size_bytes=1_000_000, paths="mixed"),
    "400 Gb/s": replace(SMALL, gbps=400, size_bytes=8_000_000, paths="bitmap"),
    "800 Gb/s, one slow spine": replace(SMALL, gbps=800, size_bytes=8_000_000, slow_spines=1, paths="mixed"),
    "Links of 200 ns": replace(SMALL, delay_ns=200),
    "Links of 5 µs": replace(SMALL, delay_ns=5000, size_bytes=4_000_000, paths="oblivious"),
    "Packets of 1 KB": replace(SMALL, mtu_bytes=1024, size_bytes=500_000, paths="mixed"),
    "Flows of 100 KB": replace(PERMUTATION, size_bytes=100_000),
    "Flows of 16 MB": replace(SMALL, size_bytes=16_000_000, paths="mixed"),
    "512 hosts": SetUp(leaves=32, hosts_per_leaf=16, spines=16, size_bytes=500_000, paths="mixed"),
    "Three tiers": replace(THREE_TIERS, paths="mixed"),
    "Oversubscribed 2:1": replace(SMALL, hosts_per_leaf=8, paths="mixed"),
    "Oversubscribed 4:1, 400 Gb/s": replace(
        SMALL, hosts_per_leaf=8, spines=2, gbps=400, size_bytes=4_000_000
    ),
    "Three tiers, 4:1": replace(THREE_TIERS, cores_per_plane=1, size_bytes=1_000_000, paths="bitmap"),
    "A lone flow, 10 Gb/s": replace(INCAST, senders=1, gbps=10),
    "Incast of 4": replace(INCAST, senders=4, size_bytes=8_000_000),
    "Incast of 100": replace(INCAST, senders=100, size_bytes=300_000, paths="mixed"),
    "Incast of 16, 400 Gb/s": replace(INCAST, senders=16, gbps=400, size_bytes=4_000_000),
    "All-to-all": replace(SMALL, traffic="all-to-all", size_bytes=200_000, paths="mixed"),
    "No trimming, 2:1": replace(SMALL, hosts_per_leaf=8, trims=False, paths="mixed"),
    "No trimming, incast of 32": replace(INCAST, trims=False, paths="mixed"),
}
SET_UPS = {
    f"{name}, {control}, {setup.paths}": replace(setup, control=control)
    for name, setup in FABRICS.items()
    for control in ("nscc", "rccc", "nscc+rccc")
} | {
    f"{name}, nscc, {paths}": replace(FABRICS[name], paths=paths)
    for name in ("Permutation", "One slow spine")
    for paths in ("single", "oblivious", "bitmap", "mixed")
}


def mean_of(runs: Iterable[Figures]) -> Figures:
    return Figures(*map(statistics.mean, zip(*runs, strict=True)))


def agreement(binary: Path, names: Iterable[str], folder: Path) -> Iterator[list[str]]:
    """Each cell has closlab's mean, uet-htsim's, and their ratio."""
    yield ["Set-up", "Median, µs", "Longest, µs", "Packets sent again"]
    for name in names:
        ours = mean_of(run_closlab(SET_UPS[name], seed, folder) for seed in SEEDS)
        theirs = mean_of(run_htsim(binary, SET_UPS[name], seed, folder) for seed in SEEDS)
        both = zip(ours, theirs, strict=True)
        yield [name, *(f"{a:,.0f} / {b:,.0f}" + (f" = {a / b:.3f}" if b else "") for a, b in both)]


def speed(binary: Path, rounds: int, folder: Path) -> Iterator[list[str]]:
    """Times whole commands in turn, on one core, and gives the best of each."""
    setup = replace(PERMUTATION, size_bytes=64_000_000)
    (folder / "permutation.yaml").write_text(json.dumps(scenario(setup, folder)))
    commands = {
        "The baseline": floor_command(folder),
        "closlab": run_command(folder / "permutation.yaml", fast_forward="none"),
        "uet-htsim": list[object](htsim_command(binary, setup, 1, folder)),
    }
    hops_of(timed(commands["closlab"], folder))  # this also warms the cache
    turns = [{name: timed(command, folder) for name, command in commands.items()} for _ in range(rounds)]
    htsim_figures(setup, turns[0]["uet-htsim"].printed)
    best = {name: min(turn[name] for turn in turns) for name in commands}
    yield ["Command", "Seconds", "Times the baseline", "Memory, MB"]
    for name, (seconds, megabytes, _) in best.items():
        yield [name, f"{seconds:.2f}", f"{seconds / best['The baseline'].seconds:.1f}", f"{megabytes:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("htsim", type=Path, help="the path of uet-htsim's htsim_uec")
    parser.add_argument("--only", default="", metavar="TEXT", help="the set-ups whose names contain this")
    parser.add_argument("--speed", type=int, metavar="ROUNDS", help="time a long permutation instead")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.speed:
            show("Speed", speed(options.htsim, options.speed, Path(scratch)))
        else:
            names = [name for name in SET_UPS if options.only in name]
            show("closlab / uet-htsim", agreement(options.htsim, names, Path(scratch)))


if __name__ == "__main__":
    main()
