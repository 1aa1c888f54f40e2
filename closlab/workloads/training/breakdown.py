"""How the time of a training step or a trace divides into computing, communicating and waiting for GPUs."""

from closlab.settings.quantities import to_us
from closlab.workloads.tasks import Timing


def step_figures(
    timing: Timing, factor: float, compute_ps: float, ideal_ps: float
) -> dict[str, float | None]:
    """The figures of one step at full size. `factor` converts a time of the whole run into one of such a step.

    `compute_ps` is a GPU's average, and `ideal_ps` the step's length with its GPUs to itself and messages that take
    no time.
    """
    step_ps = timing.took_ps and timing.took_ps * factor
    gpu_wait_ps = 0.0
    if timing.path_wait_ps:
        # A wait lengthens the step only as far as it makes its path longer than the ideal step.
        path_ps = (timing.path_work_ps + timing.path_wait_ps) * factor
        gpu_wait_ps = max(path_ps - ideal_ps, 0)
    return {
        "step_time_us": step_ps and to_us(step_ps),
        "compute_us": to_us(compute_ps),
        "exposed_communication_us": step_ps and to_us(max(step_ps - ideal_ps - gpu_wait_ps, 0)),
        "gpu_wait_us": step_ps and to_us(gpu_wait_ps),
        "gpu_utilisation": step_ps and round(min(compute_ps / step_ps, 1), 6),
    }
