"""The JSON is lean, repeatable and traceable, and the command writes it."""

import json
import os
import subprocess
import sys

import pytest
from google.protobuf import json_format, text_format

from closlab.compiler import compile_program
from closlab.p4tools.compile import main
from closlab.programs import SHIPPED_PROGRAM
from closlab.proto import p4i
from tests.compiler.rig import Rig, program


def test_inlining_leaves_no_copies(rig: Rig) -> None:
    top = """bit<8> twice(in bit<8> x) { bit<8> unused = x * 3; return x + x; }
             control Inner(in bit<8> from, inout h_t h) {
                 apply { if (1 > 2) { h.a = 0; } h.b = twice(from); }
             }"""
    document = rig.json("bit<8> x = hdr.h.a; Inner.apply(x, hdr.h);", top=top)
    (action,) = document["actions"]
    assert [primitive["parameters"][0]["value"] for primitive in action["primitives"]] == [["h", "b"]]
    assert document["header_types"][0] == {"name": "scalars", "id": 0, "fields": []}


def test_everything_that_runs_says_where_it_was_written(rig: Rig) -> None:
    members = "action set() { hdr.h.a = 1; }\ntable t { actions = { set; } }"
    document = rig.json("if (hdr.h.b == 2) { t.apply(); }", members=members)
    ingress, (action,) = (
        document["pipelines"][0],
        [each for each in document["actions"] if each["name"] == "I.set"],
    )
    state = document["parsers"][0]["parse_states"][0]
    lines = rig.path.read_text().split("\n")
    for item, fragment in [
        (action, "set"),
        (action["primitives"][0], "hdr.h.a = 1"),
        (ingress["tables"][0], "t"),
        (ingress["conditionals"][0], "hdr.h.b == 2"),
        (state, "start"),
        (state["parser_ops"][0], "packet.extract(hdr.h)"),
    ]:
        place = item["source_info"]
        assert (place["filename"], place["source_fragment"]) == (str(rig.path), fragment)
        assert lines[place["line"] - 1][place["column"] :].startswith(fragment)


def test_another_process_writes_the_same_bytes() -> None:
    script = """import sys, pathlib, closlab.compiler
sys.stdout.buffer.write(closlab.compiler.compile_program(pathlib.Path(sys.argv[1])).json)"""
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    done = subprocess.run(
        [sys.executable, "-c", script, SHIPPED_PROGRAM], capture_output=True, env=environment, check=True
    )
    assert done.stdout == compile_program(SHIPPED_PROGRAM).json


def test_importing_the_package_loads_no_pass() -> None:
    script = "import sys, closlab.compiler; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "closlab.compiler.source" in loaded
    assert "closlab.compiler.passes" not in loaded and "protobuf" not in loaded


def test_the_command_takes_p4cs_flags(rig: Rig, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(rig.folder)
    (rig.folder / "lib").mkdir()
    (rig.folder / "lib" / "size.p4").write_text("#ifdef GONE\n#error\n#endif\nregister<bit<8>>(SIZE) r;")
    rig.path.write_text(program(top="#include <size.p4>"))
    flags = "--p4v 16 --std p4-16 --target bmv2 --arch v1model --emit-externs -Ilib -D SIZE=5 -DGONE -UGONE"
    outputs = "-o out.json --p4runtime-files a.txtpb,b.json,c.bin --p4runtime-file d --p4runtime-format text"
    assert main([*flags.split(), *outputs.split(), "test.p4"]) == 0
    assert json.loads((rig.folder / "out.json").read_text())["register_arrays"][0]["size"] == 5
    info = p4i.P4Info.FromString((rig.folder / "c.bin").read_bytes())
    assert info.registers[0].size == 5
    assert json_format.Parse((rig.folder / "b.json").read_text(), p4i.P4Info()) == info
    for name in ("a.txtpb", "d"):
        assert text_format.Parse((rig.folder / name).read_text(), p4i.P4Info()) == info


def test_the_command_takes_the_drivers_flags_and_layout(rig: Rig, monkeypatch: pytest.MonkeyPatch) -> None:
    def primitives(path: str) -> list[tuple[str, object]]:
        actions = json.loads((rig.folder / path).read_text())["actions"]
        return [
            (each["op"], each["parameters"][-1]["value"])
            for action in actions
            for each in action["primitives"]
        ]

    monkeypatch.chdir(rig.folder)
    source = program("assert(hdr.h.b == 0); hdr.h.a = VALUE;", top="const PortId_t PORT = 1;")
    rig.path.write_text(f"#define V1MODEL_VERSION 20200408\n{source}")
    flags = ["-b", "bmv2", "-a", "v1model", "-x", "p4-16", "-Xp4c=--Wdisable -DVALUE=7", "test.p4"]
    assert main([*flags, "--output", "new/out/", "--p4runtime-files", "new/out/test.txt"]) == 0
    assert {path.name for path in (rig.folder / "new/out").iterdir()} == {"test.json", "test.p4i", "test.txt"}
    assert [op for op, _ in primitives("new/out/test.json")] == ["assert", "assign"]
    assert main(["new/out/test.p4i", "-o", "again.json"]) == 0
    assert primitives("again.json") == primitives("new/out/test.json")
    assert main([*flags, "--ndebug", "-o", "new"]) == 0  # a folder that exists
    assert primitives("new/test.json") == [("assign", "0x07")]
    assert main([*flags, "-o", "build"], is_driver=True) == 0
    assert (rig.folder / "build/test.json").is_file()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gone.p4", "gone.p4: error: No such file"),
        ("test.p4 --arch psa", "invalid choice: 'psa'"),
        ("test.p4 --p4runtime-files info.yaml", "can't tell P4Info's format"),
        ("test.p4 -o missing/out.json", "can't write"),
        ("test.p4 -o test.p4", "one of the program's sources"),
        ("test.p4 -o test.p4/", "-o must name a folder"),
        ("test.p4 --std p4-14", "P4_14 is not supported"),
        ("test.p4 -D 1=2", "can't define"),
        ("test.p4 -D VALUE=300 --Werror", "error: this value does not fit"),
    ],
)
def test_the_command_answers_bad_input_with_one_message(
    rig: Rig,
    monkeypatch: pytest.MonkeyPatch,
    capsys: pytest.CaptureFixture[str],
    arguments: str,
    message: str,
) -> None:
    monkeypatch.chdir(rig.folder)
    rig.path.write_text(program("hdr.h.a = VALUE;"))
    assert main(["-DVALUE=1", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
