"""Faults are reported at their place, and no input gives anything but a `CompileError`."""

import contextlib
import random
import re

import pytest

from closlab.compiler import CompileError, compile_program
from tests.compiler.rig import Rig, program

TABLE = "action set(bit<8> v) { hdr.h.a = v; } table t { key = { hdr.h.a : exact; } actions = { set; } %s }"

# The message must point at what follows the ».
FAULTS = [
    ("expected bit<8>, found bit<9>", {"apply": "hdr.h.a = »std.ingress_port;"}),
    ("different types: bit<8> and bit<9>", {"apply": "if (»hdr.h.a == std.ingress_port) {}"}),
    ("expected bool, found bit<8>", {"apply": "if (»hdr.h.a) {}"}),
    ("can't cast bit<8> to int<9>", {"apply": "int<9> x = »(int<9>) hdr.h.a;"}),
    ("reaches outside bit<8>", {"apply": "bit<2> x = »hdr.h.a[8:7];"}),
    ("division by zero", {"apply": "hdr.h.a = »1 / 0;"}),
    ("did you mean 'egress_spec'", {"apply": "»std.egres_spec = 1;"}),
    ("'hdrs' is not declared; did you mean 'hdr'", {"apply": "»hdrs.h.a = 1;"}),
    ("'port_t' is not declared", {"apply": "»port_t x = 1;"}),
    ("'x' is already declared", {"apply": "bit<8> x; bool »x;"}),
    ("expected ';'", {"apply": "hdr.h.a = 1»\nhdr.h.b = 2;"}),
    (r"stray character '\\xa0' \(U\+00A0\)", {"apply": "hdr.h.a =»\xa01;"}),
    ("'0xg' is not a number", {"apply": "hdr.h.a = »0xg;"}),
    ("'in' parameter", {"top": "void f(in bit<8> x) { »x = 1; }"}),
    ("does not return a value on every path", {"top": "bit<8> »f(in bool x) { if (x) { return 1; } }"}),
    ("can't have type h_t", {"top": "header g_t { »h_t inner; }"}),
    ("does not fit in bit<2>", {"top": "enum bit<2> e { a = »4 }"}),
    ("a width must be between", {"top": "typedef bit<»99999999999> huge;"}),
    (
        "expected bit<8>, found id_t",
        {"top": "type bit<8> id_t;", "apply": "id_t x = (id_t) 8w1; hdr.h.a = »x;"},
    ),
    ("needs a width", {"apply": "»hash(hdr.h.a, HashAlgorithm.crc16, 0, {hdr.h.b}, 4);"}),
    ("whole bytes, and g_t has 7 bits", {"top": "header »g_t { bit<7> x; }", "headers": "g_t g;"}),
    ("no state 'acept'; did you mean 'accept'", {"parser": "state start { transition »acept; }"}),
    ("only for a header stack in a parser", {"headers": "h_t[2] s;", "apply": "hdr.h = »hdr.s.last;"}),
    ("outside h_t\\[2\\]", {"headers": "h_t[2] s;", "apply": "hdr.h = hdr.s[»2];"}),
    ("parameter 'v' of 'set' has no value", {"members": TABLE % "default_action = »set;"}),
    ("not among the table's actions", {"members": TABLE % "default_action = »NoAction;"}),
    ("did you mean 'size'", {"members": TABLE % "»sise = 4;"}),
    (
        "can't be matched with '&&&'",
        {"members": TABLE % "entries = { »1 &&& 1 : set(1); }", "apply": "t.apply();"},
    ),
    ("same key", {"members": TABLE % "entries = { 1 : set(1); »1 : set(2); }", "apply": "t.apply();"}),
    (
        "only 'selector' keys",
        {"members": TABLE.replace("exact", "selector") % "entries = { »1 : set(1); }", "apply": "t.apply();"},
    ),
    (
        "same key",
        {
            "members": TABLE.replace("exact;", "exact; hdr.h.b : selector;")
            % "\nentries = { (1, 1) : set(1); »(1, 2) : set(2); }",
            "apply": "t.apply();",
        },
    ),
    ("applied twice on one path", {"members": TABLE % "", "apply": "t.apply(); »t.apply();"}),
    ("can't be applied in an action", {"members": TABLE % "" + "action a() { »t.apply(); }"}),
    ("BMv2 has no '/' at run time", {"apply": "»hdr.h.a = hdr.h.b / 3;"}),
    ("shift's amount has at most 8 bits", {"apply": "»hdr.h.a = hdr.h.a << std.ingress_port;"}),
    ("'for' loop .* known at compile time", {"apply": "»for (bit<8> i = hdr.h.a; i != 0; i -= 1) {}"}),
    ("at most 12 bits", {"apply": "»for (bit<32> i = 0; i < std.packet_length; i += 1) {}"}),
    ("use recirculate_preserving_field_list", {"egress": "»recirculate(0);"}),
    ("one register for each field", {"top": "struct s { bit<8> x; }", "members": "register<s>(4) »r;"}),
    ("at most 4096 times", {"apply": "»for (bit<8> i = 0; i <= 255; i += 1) {}"}),
    ("extern 'f' is not part of v1model", {"top": "extern void f();", "apply": "»f();"}),
    ("use recirculate_preserving_field_list", {"egress": "»recirculate(meta);"}),
    ("CloneType.I2E works only in ingress", {"egress": "»clone(CloneType.I2E, 1);"}),
    ("deparser can only emit", {"deparser": "if (»hdr.h.a == 1) { packet.emit(hdr.h); }"}),
    (
        "an action that reads it",
        {
            "members": "direct_meter<bit<2>>(MeterType.bytes) »m;" + TABLE % "meters = m;",
            "apply": "t.apply();",
        },
    ),
    ("P4_14", {"top": "»header_type old { fields { a : 8; } }"}),
]


@pytest.mark.parametrize(("message", "parts"), FAULTS, ids=[message for message, _ in FAULTS])
def test_a_fault_is_named_and_located(rig: Rig, message: str, parts: dict[str, str]) -> None:
    before, after = program(**parts).split("»")
    rig.path.write_text(before + after, encoding="utf-8")
    with pytest.raises(CompileError) as caught:
        compile_program(rig.path)
    heading, _, marker = str(caught.value).split("\n")
    line, column = before.count("\n") + 1, len(before.rpartition("\n")[2])
    assert re.match(f"{re.escape(str(rig.path))}:{line}:{column + 1}: error: .*{message}", heading)
    assert marker.index("^") == column


def test_the_message_shows_the_line_of_the_included_file(rig: Rig) -> None:
    (included := rig.folder / "part.p4").write_text("// sizes\nconst bit<8> N = 9w1;\n")
    with pytest.raises(CompileError) as caught:
        rig.compile(top='#include "part.p4"')
    assert str(caught.value).split("\n") == [
        f"{included}:2:18: error: expected bit<8>, found bit<9>; cast it with (bit<8>)",
        "const bit<8> N = 9w1;",
        "                 ^~~",
    ]


def test_a_constant_that_wraps_is_a_warning(rig: Rig) -> None:
    (warning,) = rig.compile("hdr.h.a = 256; hdr.h.b = 255;").warnings
    assert "warning: this value does not fit in bit<8>" in warning


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_any_editors_encoding_gives_the_same_program(rig: Rig, encoding: str, newline: str) -> None:
    parts = {"top": "#define ONE \\\n 1 // 1 µs", "apply": "hdr.h.a = ONE;"}
    expected = rig.compile(**parts).json
    rig.path.write_bytes(program(**parts).replace("\n", newline).encode(encoding))
    assert compile_program(rig.path).json == expected


def _doubling(first: str, step: str) -> str:
    return first + "".join(step.replace("N", str(n + 1)).replace("M", str(n)) for n in range(40))


@pytest.mark.parametrize(
    ("message", "parts"),
    [
        ("nests too deeply", {"apply": "hdr.h.a = " + "(" * 5000}),
        ("nests too deeply", {"apply": "{" * 5000}),
        ("nests too deeply", {"apply": "hdr.h.a = hdr.h.b" + " + hdr.h.b" * 9000 + ";"}),
        ("more than 65536 bits", {"top": "const int x = 1 << (1 << 60);"}),
        ("at most 4000 digits", {"top": f"const int x = {'9' * 5000};"}),
        ("macros expand to more than", {"top": _doubling("#define a0 x\n", "#define aN aM aM\n") + "a40"}),
        ("too large", {"top": _doubling("void f0() {}", "void fN() { fM(); fM(); }"), "apply": "f40();"}),
        (
            "more than .* fields",
            {"top": _doubling("struct s0 { bool x; }", "struct sN { sM x; sM y; }"), "metadata": "s40 s;"},
        ),
    ],
)
def test_a_blow_up_is_stopped(rig: Rig, message: str, parts: dict[str, str]) -> None:
    with pytest.raises(CompileError, match=message):
        rig.compile(**parts)


@pytest.mark.parametrize(("data", "message"), [(b"", "no 'main'"), (b"\x7fELF\0\0", "not a text file")])
def test_a_file_that_is_no_program(rig: Rig, data: bytes, message: str) -> None:
    rig.path.write_bytes(data)
    with pytest.raises(CompileError, match=message):
        compile_program(rig.path)


def test_a_damaged_program_never_crashes_the_compiler(rig: Rig) -> None:
    rng = random.Random(1)
    members = TABLE % "const entries = { 1 : set(2); } size = 4;" + "register<bit<8>>(4) r;"
    text = program("if (t.apply().hit) { r.read(hdr.h.a, 1); hdr.h.b[3:0] = 1; }", members=members)
    words = re.findall(r"\w+|\s+|.", text)
    for _ in range(200):
        at = rng.randrange(len(words))
        rest = rng.choice([[], words[at + 1 :], [rng.choice(words), *words[at + 1 :]]])
        rig.path.write_text("".join(words[:at] + rest))
        with contextlib.suppress(CompileError):
            compile_program(rig.path)
