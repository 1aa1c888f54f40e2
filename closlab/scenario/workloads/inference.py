"""The `inference` workload."""

from typing import Annotated, Literal

from pydantic import Field

from closlab.scenario.workloads.plain import Common, Hosts
from closlab.settings.base import Auto, Count, Maybe, Number, PositiveSize, Time


class Inference(Common):
    kind: Literal["inference"] = "inference"
    hosts: Auto[Hosts] = None  # all
    servers: Auto[Hosts] = (
        None  # the GPUs that take requests; a count takes the last of the hosts; half of them
    )
    decode_servers: Maybe[Hosts] = (
        None  # other GPUs that decode and answer; a count takes the very last hosts
    )
    clients: Auto[Hosts] = None  # the other hosts
    requests: Annotated[Count, Field(le=500_000)] = 1000
    requests_per_s: Annotated[Number, Field(ge=0.001, le=1e12)] = 20_000  # for each server, on average
    request_bytes: PositiveSize = 4096
    service_ps: Time = 10 * 10**6  # the prefill, on the server's GPU, which takes one request at a time
    kv_cache_bytes: PositiveSize = 10**6  # of a request; it is sent only if there are `decode_servers`
    decode_ps: Time = 0  # on a decode server's GPU, or else on the server's
    response_bytes: PositiveSize = 16384
