"""The client against the real switch."""

import subprocess
from functools import partial

import pytest

from closlab.controller.runtime import Client
from closlab.controller.runtime.grpc_channel import GrpcChannel
from closlab.programs import load_program
from closlab.support.real_tools import real_tool
from tests.p4runtime.rig import DEVICE, PROBE
from tests.p4runtime.scenario import exercise

MISSING = [tool for tool in ("p4c-bm2-ss", "simple_switch_grpc", "unshare") if not real_tool(tool)]
pytestmark = [
    pytest.mark.bmv2,
    pytest.mark.skipif(bool(MISSING), reason=f"not on PATH: {', '.join(MISSING)}"),
]

# BMv2's Thrift server listens on every address, so it gets a network namespace of its own.
SANDBOX = ["unshare", "--map-root-user", "--net"]


@pytest.mark.parametrize("compiler", ["p4c", "builtin"])
def test_the_client_programs_bmv2(address, tmp_path, compiler):
    if subprocess.run([*SANDBOX, "true"], capture_output=True).returncode:
        pytest.skip("this machine forbids user namespaces")
    switch = ["simple_switch_grpc", "--no-p4", "--device-id", str(DEVICE)]
    options = ["--", "--grpc-server-addr", address, "--cpu-port", "510"]
    with subprocess.Popen([*SANDBOX, *switch, *options], cwd=tmp_path) as process:
        try:
            with Client(partial(GrpcChannel, address, timeout_s=20), DEVICE) as client:
                exercise(client, load_program(PROBE, compiler))
        finally:
            process.kill()
