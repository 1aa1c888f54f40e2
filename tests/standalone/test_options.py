from pathlib import Path

import pytest

from closlab.p4tools.standalone.command import main
from closlab.p4tools.standalone.options import parse_options


def test_the_tutorials_command_line(tmp_path):
    options = parse_options(
        f"-i 1@s1-eth1 -i 3@s1-eth3 --pcap {tmp_path} --nanolog ipc:///tmp/log.ipc --device-id 2 basic.json "
        "--debugger --log-console --thrift-port 9090 "
        "-- --grpc-server-addr 0.0.0.0:50051 --cpu-port 255 --priority-queues 8".split()
    )
    assert options.interfaces == {1: "s1-eth1", 3: "s1-eth3"}
    assert (options.program, options.pcap, options.device_id) == (Path("basic.json"), tmp_path, 2)
    assert (options.address, options.cpu_port, options.drop_port) == ("0.0.0.0:50051", 255, 511)
    assert options.ignored == ["--nanolog", "--debugger"]
    assert (options.thrift_port, options.priority_queues, options.logs_packets) == (9090, 8, True)


def test_simple_switch_has_no_p4runtime_one_queue_and_no_swap():
    options = parse_options(["a.json", "--log-console", "-L", "info"], grpc=False)
    assert (options.address, options.priority_queues, options.may_swap) == (None, 1, False)
    assert not options.logs_packets


def test_values_may_be_joined_to_their_flags():
    options = parse_options(["-i0@a", "--interface=1@b", "-Lwarn", "--log-file=s1", "--no-p4"])
    assert options.interfaces == {0: "a", 1: "b"}
    assert (options.log_level, options.log_file) == ("warn", Path("s1.txt"))


def test_pcap_without_a_folder_leaves_the_program_alone():
    options = parse_options(["--pcap", __file__])
    assert (options.pcap, options.program) == (Path(), Path(__file__))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "or --no-p4"),
        ("--no-p4 -i eth0", "write PORT@INTERFACE"),
        ("--no-p4 -i 512@a", "from 0 to 511"),
        ("--no-p4 -i 1@a -i 1@b", "only once"),
        ("--no-p4 -i 1@a -i 2@a", "only once"),
        ("--no-p4 -i 9@a -- --cpu-port 9", "is the CPU port"),
        ("--no-p4 -- --cpu-port 511", "both the CPU port and the drop port"),
        ("--no-p4 -- --priority-queues 9", "from 1 to 8"),
        ("--no-p4 --device-id x", "not a number"),
        ("--no-p4 --pcap /no/such", "no such folder"),
        ("--no-p4 --log-file /no/such/log", "can't write /no/such/log.txt"),
        ("--no-p4 -- --grpc-server-ssl", "no TLS"),
        ("--no-p4 --use-files 0", "not supported"),
        ("--no-p4 --packet-in tcp://127.0.0.1:1", "not of the form ipc://PATH"),
        ("--no-p4 --packet-in ipc://a -i 1@a", "can't be given with -i"),
        ("--no-p4 --packet-in ipc:///no/such/socket", "can't listen on /no/such/socket"),
        ("--no-p4 --colour", "unrecognized"),
        ("--no-p4 -i 1@no-such-veth", "no interface 'no-such-veth'"),
        ("/no/such.json", "/no/such.json: No such file"),
        (__file__, "bad device config"),
    ],
)
def test_bad_input_is_one_line(flags, words, capsys):
    assert main(flags.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
