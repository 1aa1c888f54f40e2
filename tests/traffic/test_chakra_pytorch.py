"""Chakra traces in the form that PyTorch's converter writes: kernels that depend only on their launch."""

import json
from pathlib import Path

import pytest

from closlab.errors import InputError
from tests.scenarios import scenario, star
from tests.traffic.samples import COLLECTIVE, COMPUTE, RECEIVE, SEND, field, node, trace

METADATA = 1
ALL_REDUCE, BROADCAST, ALL_TO_ALL = 0, 5, 6


def tensor(storage, size, offset=0):
    return [1, storage, offset // 4, size // 4, 4, "cuda:0"]


class Process:
    """One rank's nodes. Each CPU operator follows the one before, and launches kernels."""

    def __init__(self, **groups):
        self.nodes, self.last = [], None
        if groups:
            listed = [{"pg_name": name, **keys} for name, keys in groups.items()]
            self.operator("## process_group:init ##", [json.dumps(listed)], kind=METADATA)

    def add(self, name, kind, caller, inputs=(), outputs=(), us=0, **attributes):
        after = [] if self.last is None else [self.last]
        parts = [node(len(self.nodes), kind, after, us, tid=1, **attributes), field(2, name.encode())]
        parts += [] if caller is None else [field(4, caller)]
        parts += [
            field(number, field(1, str(list(each)).encode())) for number, each in ((8, inputs), (9, outputs))
        ]
        self.nodes.append(b"".join(parts))
        return len(self.nodes) - 1

    def operator(self, name, inputs=(), outputs=(), caller=None, kind=COMPUTE):
        self.last = self.add(name, kind, caller, inputs, outputs, is_cpu_op=True, stream=0)
        return self.last

    def compute(self, us, reads=(), writes=(), stream=7, name="gemm"):
        self.add(name, COMPUTE, self.operator("aten::mm"), reads, writes, us, is_cpu_op=False, stream=stream)
        return self

    def call(self, name, data, rank=0, splits=(), group="0", sequence=1):
        arguments = [[sequence, False], [group, "undefined"], rank, name, list(splits), [], 0, 1, 2]
        inputs = arguments if data is None else [[data], *arguments]
        self.operator("record_param_comms", inputs, [data] if data else [])
        return self

    def kernel(self, kind=COLLECTIVE, name="SendRecv", is_batch=False, **attributes):
        caller = self.operator("nccl:launch", caller=None if is_batch else self.last)
        self.add(f"ncclDevKernel_{name}", kind, caller, us=9999, is_cpu_op=False, stream=20, **attributes)
        return self

    def all_reduce(self, data):
        return self.call("allreduce", data).kernel(
            name="AllReduce", comm_type=ALL_REDUCE, comm_size=4 * data[3]
        )


@pytest.fixture
def replay(run, tmp_path):
    def replay(*processes, **keys):
        for rank, process in enumerate(processes):
            Path(tmp_path, f"step.{rank}.et").write_bytes(trace(process.nodes))
        topology = star(4, delay="1ns")
        result = run(scenario(topology, {"kind": "chakra", "path": str(tmp_path / "step"), **keys}))
        assert result.complete
        return result

    return replay


def step_us(result):
    return result.groups["chakra"]["step_time_us"]


def sent(result):
    return {(int(row["src"][1:]), int(row["dst"][1:])): row["delivered_bytes"] for row in result.flows}


GRADIENTS = tensor(5, 1_000_000)
SEND_US = 82  # each of two ranks sends 1 MB at 100 Gb/s, with its headers
RING_US = pytest.approx(33 + SEND_US, abs=2)  # a collective also has its launch


def test_a_collective_waits_for_the_stream_that_called_it_and_overlaps_what_follows(replay):
    assert step_us(replay(*[Process().compute(100).all_reduce(GRADIENTS).compute(50)] * 2)) - 100 == RING_US


def test_wait_holds_up_the_calling_stream(replay):
    process = Process().compute(100).all_reduce(GRADIENTS).call("wait", None, sequence=0).compute(30)
    process.call("wait", None, group="other").compute(20).call("wait", None).compute(500)
    result = replay(process, process)
    assert step_us(result) - 600 == RING_US
    assert result.groups["chakra"]["exposed_communication_us"] + 50 == RING_US


@pytest.mark.parametrize(("offset", "waits"), [(999_996, True), (1_000_000, False)])
def test_a_kernel_waits_for_the_collective_whose_bytes_it_reads(replay, offset, waits):
    process = Process().all_reduce(GRADIENTS).compute(500, reads=[tensor(5, 400, offset)])
    assert step_us(replay(process, process)) - 500 == (RING_US if waits else 0)


def test_collectives_on_one_stream_run_one_after_the_other(replay):
    process = Process()
    for root in (1, 0):
        process.call("broadcast", tensor(root, 1_000_000), rank=root)
        process.kernel(name="Broadcast", comm_type=BROADCAST, comm_size=1_000_000)
    result = replay(process, process)
    assert sent(result) == {(0, 1): 1_000_000, (1, 0): 1_000_000} and step_us(result) / 2 == RING_US


def test_a_copy_from_the_host_does_not_occupy_the_gpu(replay):
    result = replay(Process().compute(70, stream=3, name="Memcpy HtoD (Pinned -> Device)").compute(100))
    assert step_us(result) == result.groups["chakra"]["compute_us"] == 100


def test_an_all_to_all_sends_the_splits_of_each_call(replay):
    splits = [(1, 2, 5), (0, 4, 0), (3, 0, 0)]
    processes = [
        Process()
        .call("all_to_allv", tensor(1, 400 * sum(rows)), splits=rows)
        .kernel(comm_type=ALL_TO_ALL, comm_size=1)
        for rows in splits
    ]
    assert sent(replay(*processes)) == {(0, 1): 800, (0, 2): 2000, (2, 0): 1200}


def test_a_gather_goes_only_to_its_root(replay):
    process = Process().call("gather", tensor(1, 400), rank=2).kernel(comm_type=ALL_TO_ALL, comm_size=400)
    assert sent(replay(*[process] * 3)) == {(0, 2): 400, (1, 2): 400}


def test_a_peer_is_the_calls_rank_within_the_group(replay):
    group = {"stages": {"ranks": [1, 2, 3]}}
    sender = Process(**group).call("send", tensor(1, 400), rank=2, group="stages").kernel(SEND, comm_size=400)
    receiver = (
        Process(**group).call("recv", tensor(1, 400), rank=0, group="stages").kernel(RECEIVE, comm_size=400)
    )
    assert sent(replay(Process().compute(1), sender, Process(**group), receiver)) == {(1, 3): 400}


def test_a_batch_of_sends_and_receives_is_not_an_all_to_all(replay):
    def process(rank):
        batch = Process().call("recv", tensor(1, 1_000_000), rank=(rank - 1) % 3)
        batch.call("send", tensor(2, 1_000_000), rank=(rank + 1) % 3)
        return batch.kernel(is_batch=True, comm_type=ALL_TO_ALL, comm_size=0).call("wait", None).compute(100)

    result = replay(*map(process, range(3)))
    assert sent(result) == dict.fromkeys([(0, 1), (1, 2), (2, 0)], 1_000_000)
    assert step_us(result) - 100 == pytest.approx(SEND_US, abs=2)


def test_a_trace_with_files_missing_is_refused(replay):
    process = Process(**{"0": {"ranks": [], "group_size": 4}}).all_reduce(GRADIENTS)
    with pytest.raises(InputError, match="has rank 3, for which there is no file"):
        replay(process, process)


@pytest.mark.parametrize("arguments", ["", "[[[", "[1, 2, 3, 'wait', ['x']]", "{[]: 1}", "7", "(" * 300])
def test_arguments_of_another_form_are_passed_over(replay, arguments):
    process = Process().compute(5)
    process.nodes.append(
        node(9, COMPUTE, is_cpu_op=True)
        + field(2, b"record_param_comms")
        + field(8, field(1, arguments.encode()))
    )
    assert step_us(replay(process)) == 5
