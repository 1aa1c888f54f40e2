"""The GPUs that jobs know by name."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from closlab.scenario.workloads.collective import LAUNCH_PS
from closlab.settings.base import Choice, Number, PositiveSize, Settings, Share, Time

Teraflops = Annotated[Number, Field(ge=0.001, le=1e9)]


class Gpu(Settings):
    tflops: Teraflops = 989  # its peak, dense, at 16 bits
    memory_bytes: PositiveSize = 80 * 10**9
    efficiency: Annotated[Share, Field(ge=0.001)] = (
        0.5  # the share of the peak that it reaches while computing
    )
    launch_ps: Time = LAUNCH_PS  # the time that each collective takes before it sends

    #: Whether it multiplies matrices of 8-bit numbers, which it then does at twice `tflops`.
    has_fp8: ClassVar[bool] = True

    def time_ps(self, flop: float, is_fp8: bool = False) -> float:
        """How long so many operations take.

        FP8 halves the time that they would take at the peak. The rest, which `efficiency` stands for, goes on memory
        and on the work between the products, and stays as it is.
        """
        return flop / (self.tflops * self.efficiency) - (flop / self.tflops / 2 if is_fp8 else 0)


class H100(Gpu):
    kind: Literal["h100"] = "h100"


class H200(Gpu):
    kind: Literal["h200"] = "h200"
    memory_bytes: PositiveSize = 141 * 10**9


class A100(Gpu):
    kind: Literal["a100"] = "a100"
    tflops: Teraflops = 312

    has_fp8 = False


AnyGpu = Annotated[H100 | H200 | A100, Choice()]
