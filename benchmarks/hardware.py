"""Holds closlab against published measurements of real clusters, and prints the tables of docs/reference/hardware.md.

One constant is fitted: the launch cost, on the dispatch among 8 GPUs. Exits with 1 if a prediction misses its goal.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import closlab

FOLDER = Path(__file__).parent / "hardware"


class Series(NamedTuple):
    """The measured times of one workload, by the variants of its scenario, and the error that is allowed."""

    workload: str
    goal: float
    measured_us: dict[str, float]


def _by_gpus(*times_us: float) -> dict[str, float]:
    return {f"{gpus}-gpus": each for gpus, each in zip((8, 16, 32, 64, 128, 256), times_us, strict=True)}


MEASURED = {
    # By DeepSeek: github.com/deepseek-ai/DeepEP, docs/legacy.md, the low-latency kernels.
    "experts": [
        Series("dispatch", 0.15, _by_gpus(77, 118, 155, 173, 192, 194)),
        Series("combine", 0.15, _by_gpus(114, 195, 273, 314, 369, 360)),
    ],
    # By Oracle: github.com/oracle-quickstart/oci-hpc-oke, docs/running-nccl-rccl-tests-from-slurm-operator.md.
    "all-reduce": [
        Series("all-reduce", 0.10, {"1GiB": 10_887, "2GiB": 21_512, "4GiB": 42_748, "8GiB": 84_949}),
    ],
}

# By Trainy: github.com/pytorch/torchtitan, benchmarks/llama3-8b_h200_202506_trainy-whitefiber.md. On 32 and on 64 GPUs.
MEASURED_TOKENS_PER_GPU_S = (10_938, 10_753)


class Row(NamedTuple):
    workload: str
    variant: str
    measured_us: float
    predicted_us: float
    goal: float

    @property
    def error(self) -> float:
        return self.predicted_us / self.measured_us - 1


def fitted_launch_us(scratch: Path) -> float:
    """What the dispatch among 8 GPUs took beyond its messages."""
    bare = closlab.run(
        FOLDER / "experts.yaml", "virtual", {"workload.dispatch.launch": 0}, out=scratch / "fit", report=False
    )
    return float(MEASURED["experts"][0].measured_us["8-gpus"] - bare.groups["dispatch"]["time_us"])


def rows(name: str, scratch: Path) -> Iterator[Row]:
    """Runs every variant of one scenario."""
    runs = closlab.compare(FOLDER / f"{name}.yaml", "virtual", out=scratch / name, report=False).runs
    for series in MEASURED[name]:
        for (variant, measured_us), run in zip(series.measured_us.items(), runs, strict=True):
            yield Row(
                series.workload, variant, measured_us, run.groups[series.workload]["time_us"], series.goal
            )


def show_training(scratch: Path) -> None:
    """Prints each GPU's tokens a second, and the loss from 32 to 64 GPUs. They have no goal, and nothing is fitted."""
    rates: dict[str, Sequence[float]] = {"Measured": MEASURED_TOKENS_PER_GPU_S}
    for label, overlap in ("closlab", True), ("closlab, with `overlap: false`", False):
        changes, out = {"workload.step.overlap": overlap}, scratch / f"training-{overlap}"
        runs = closlab.compare(
            FOLDER / "training.yaml", "virtual", overrides=changes, out=out, report=False
        ).runs
        rates[label] = [run.groups["step"]["tokens_per_s"] / run.groups["step"]["gpus"] for run in runs]
    print("\n| Tokens a second and GPU | 32 GPUs | 64 GPUs | Loss |\n|" + " --- |" * 4)
    for label, (fewer, more) in rates.items():
        print(f"| {label} | {fewer:,.0f} | {more:,.0f} | {1 - more / fewer:.3%} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = [*MEASURED, "training"]
    parser.add_argument("--only", action="append", choices=parts, help="this part, not all")
    names, misses = parser.parse_args().only or parts, 0
    with tempfile.TemporaryDirectory() as folder:
        print(f"The launch cost fits at {fitted_launch_us(Path(folder)):.1f} µs.")
        for name in names:
            if name == "training":
                show_training(Path(folder))
                continue
            print(
                "\n| Workload | Variant | Measured, µs | closlab, µs | Error |\n|" + " --- |" * 5, flush=True
            )
            for row in rows(name, Path(folder)):
                missed = abs(row.error) > row.goal
                misses += missed
                times = f"{row.measured_us:,.0f} | {row.predicted_us:,.0f}"
                note = f", over {row.goal:.0%}" if missed else ""
                print(f"| {row.workload} | {row.variant} | {times} | {row.error:+.1%}{note} |", flush=True)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
