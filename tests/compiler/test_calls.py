"""Inlining keeps the meaning of copy-in, copy-out, evaluation order, `return`, `exit` and loops."""

from tests.compiler.rig import Rig

BUMP = "bit<8> bump(inout bit<8> x) { x = x + 1; return x; }"


def test_arguments_that_share_storage_are_copied_out_left_to_right(rig: Rig) -> None:
    top = """void both(inout bit<8> x, inout bit<8> y) { y = y + 2; x = x + 1; }
             void late(in bit<8> x, out bit<8> y) { y = 9; y = y + x; }"""
    rig.check({"10 20 00 00": "12 29 00 00"}, "both(hdr.h.a, hdr.h.a); late(hdr.h.b, hdr.h.b);", top=top)


def test_an_action_does_not_see_its_own_writes_through_a_parameter(rig: Rig) -> None:
    members = """action one(in bit<8> x) { hdr.h.a = 0; hdr.h.b = x; }
                 action two(inout bit<8> x) { x = 7; hdr.h.d = hdr.h.c; }"""
    rig.check({"11 00 33 00": "00 11 07 33"}, "one(hdr.h.a); two(hdr.h.c);", members=members)


def test_operands_are_evaluated_left_to_right(rig: Rig) -> None:
    apply = "hdr.h.b = hdr.h.a - bump(hdr.h.a); hdr.h.c += bump(hdr.h.c); hdr.h.d = bump(hdr.h.d) * hdr.h.d;"
    rig.check({"05 00 05 02": "06 ff 0b 09"}, apply, top=BUMP)


def test_only_the_needed_operands_run(rig: Rig) -> None:
    apply = """if (hdr.h.a == 1 && bump(hdr.h.b) == 1) { hdr.h.a = 9; }
               bool either = hdr.h.a == 9 || bump(hdr.h.c) == 0;
               hdr.h.d = either ? 8w5 : bump(hdr.h.c);"""
    rig.check({"01 00 00 00": "09 01 00 05", "02 00 00 00": "02 00 02 02"}, apply, top=BUMP)


def test_an_index_is_fixed_before_the_call_that_changes_it(rig: Rig) -> None:
    parser = """state start {
        packet.extract(hdr.h); packet.extract(hdr.s.next); packet.extract(hdr.s.next); transition accept;
    }"""
    packets = {
        "00000000 aa bb": "01000000 01 bb",
        "01000000 aa bb": "02000000 aa 02",
        "07000000 aa bb": "08000000 aa bb",
    }
    top = f"header v_t {{ bit<8> v; }} {BUMP}"
    rig.check(packets, "hdr.s[hdr.h.a].v = bump(hdr.h.a);", top=top, headers="v_t[2] s;", parser=parser)


def test_a_header_is_read_whole_before_it_is_written(rig: Rig) -> None:
    rig.check({"01 02 03 04": "04 01 02 03"}, "hdr.h = {hdr.h.d, hdr.h.a, hdr.h.b, hdr.h.c};")


def test_an_out_header_starts_invalid(rig: Rig) -> None:
    rig.check({"01020304 ee": "ee"}, "clear(hdr.h);", top="void clear(out h_t h) {}")


def test_return_leaves_only_its_own_control(rig: Rig) -> None:
    top = "control Inner(inout h_t h) { apply { if (h.a == 1) { return; } h.b = 2; } }"
    rig.check({"01000000": "01000300", "00000000": "00020300"}, "Inner.apply(hdr.h); hdr.h.c = 3;", top=top)


def test_exit_from_a_table_copies_out_through_every_caller(rig: Rig) -> None:
    top = """control Inner(inout bit<8> x, inout bit<8> y) {
        action stop(inout bit<8> z) { z = 7; exit; }
        table t { key = { x : exact; } actions = { stop(y); } const entries = { 1 : stop(y); } }
        apply { t.apply(); y = 8; }
    }"""
    apply = "Inner.apply(hdr.h.a, hdr.h.a); hdr.h.b = 1;"
    rig.check({"01000000": "07000200", "02000000": "08010200"}, apply, top=top, egress="hdr.h.c = 2;")


def test_generic_functions_and_constructor_parameters(rig: Rig) -> None:
    top = """void swap<T>(inout T x, inout T y) { T old = x; x = y; y = old; }
             control Step(inout bit<8> x);
             control Add(inout bit<8> x)(int amount) { apply { x = x + amount; } }
             control Twice(inout bit<8> x)(Step step) { apply { step.apply(x); step.apply(x); } }"""
    apply = "swap(hdr.h.a[7:4], hdr.h.b[3:0]); twice.apply(x = hdr.h.c);"
    rig.check({"12 34 01 00": "42 31 07 00"}, apply, top=top, members="Twice(Add(3)) twice;")


def test_loops_are_unrolled(rig: Rig) -> None:
    apply = """for (bit<8> i = 0; i < 8; i += 1) { if (i == hdr.h.a) { break; } hdr.h.b += i; }
               for (bit<8> i in 1 .. 4) { if (i == hdr.h.a) { continue; } hdr.h.c += i; }
               for (bit<8> i in {2, 3}) { for (bit<8> j = 0; j < i; j = j + 1) { hdr.h.d += 1; } }"""
    rig.check({"03000000": "03030705", "ff000000": "ff1c0a05"}, apply)


def test_a_loops_bound_may_come_from_the_packet(rig: Rig) -> None:
    apply = """for (bit<32> i = 0; i < (bit<32>) (hdr.h.a & 7) + 1; i += 1) { hdr.h.b += 1; }
               for (bit<4> i = 15; hdr.h.a[3:0] < i && hdr.h.c < 9; i -= 1) { hdr.h.c += 1; }
               for (bit<8> i in 2 .. hdr.h.a >> 5) { hdr.h.d += i; hdr.h.a = 0; }"""
    rig.check({"00000000": "00010900", "ff000000": "0008001b", "6c000000": "00050305"}, apply)


def test_a_key_may_have_no_width(rig: Rig) -> None:
    members = """action set(bit<8> b) { hdr.h.b = b; }
        table t { key = { meta.none : exact; hdr.h.a : exact; } actions = { set; }
                  const entries = { (0, 5) : set(7); } }
        table u { key = { meta.none : exact; } actions = { set; } default_action = set(1); }"""
    packets = {"05000000": "05070000", "06000000": "06010000"}
    rig.check(packets, "u.apply(); t.apply();", members=members, metadata="bit<0> none;")


def test_egress_reads_its_queue_in_qid(rig: Rig) -> None:
    packets = {"00000000": "00000000", "06000000": "06060000"}
    rig.check(packets, "std.priority = hdr.h.a[2:0];", egress="hdr.h.b = (bit<8>) std.qid;")


def test_a_variable_changed_on_one_path_is_not_taken_for_a_constant(rig: Rig) -> None:
    members = """bit<8> x = 1; bit<8> old = hdr.h.a;
        action set() { x = 2; hdr.h.a = 0; }
        table t { key = { hdr.h.a : exact; } actions = { set; } const entries = { 5 : set(); } }"""
    apply = "t.apply(); bit<8> y = 3; if (hdr.h.b == 1) { y = 4; } hdr.h = {hdr.h.a, old, x, y};"
    rig.check({"05010000": "00050204", "06000000": "06060103"}, apply, members=members)


def test_switch_falls_through_labels_without_a_body(rig: Rig) -> None:
    apply = "switch (hdr.h.a + 1) { 1: 2: { hdr.h.b = 1; } 3: { } default: { hdr.h.b = 2; } }"
    rig.check(
        {"00000000": "00010000", "01000000": "01010000", "02000000": "02000000", "ff000000": "ff020000"},
        apply,
    )
