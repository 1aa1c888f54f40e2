"""The quick rows of benchmarks/hardware.py, and the launch cost that it fits."""

import pytest

from benchmarks import hardware
from closlab.scenario.workloads.collective import LAUNCH_PS


def test_the_launch_cost_of_jobs_is_the_fitted_one(tmp_path):
    assert hardware.fitted_launch_us(tmp_path) == pytest.approx(LAUNCH_PS / 1e6, abs=0.5)


@pytest.mark.parametrize("gpus", [8, 16, 32])
def test_dispatch_and_combine_take_as_long_as_on_h800s(run, gpus):
    groups = run(hardware.FOLDER / "experts.yaml", overrides={"topology.servers": gpus // 8}).groups
    for series in hardware.MEASURED["experts"]:
        measured_us = series.measured_us[f"{gpus}-gpus"]
        assert groups[series.workload]["time_us"] == pytest.approx(measured_us, rel=series.goal)


def test_an_all_reduce_takes_as_long_as_on_a100s(run):
    (series,) = hardware.MEASURED["all-reduce"]
    group = run(hardware.FOLDER / "all-reduce.yaml", overrides={"fast_forward": "always"}).groups[
        series.workload
    ]
    assert group["time_us"] == pytest.approx(series.measured_us["1GiB"], rel=series.goal)
