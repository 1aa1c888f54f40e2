// One of everything that Thrift controls. A frame's `test` picks one, and the answer leaves in `result`.
#include <core.p4>
#include <v1model.p4>

enum bit<8> Test {
    ECHO = 0, EXACT = 1, LPM = 2, TERNARY = 3, PROFILE = 4, SELECTOR = 5, REGISTER = 6, COUNTER = 7, METER = 8,
    MULTICAST = 9, CLONE = 10, CRC16 = 11, CRC32 = 12, DIGEST = 13, FIXED = 14, VALUE_SET = 15, KEYLESS = 16
}

header probe_t {
    bit<48> destination;
    bit<48> source;
    bit<16> ether_type;
    Test test;
    bit<32> a;
    bit<16> b;
    bit<32> result;
}

struct headers_t { probe_t probe; }
struct metadata_t { bool is_special; }
struct learned_t { bit<32> a; bit<9> port; }

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    // For widths other than 8n + 1, BMv2's own CLI sends a byte too many, which ends BMv2.
    value_set<bit<17>>(4) special;
    state start {
        packet.extract(hdr.probe);
        transition select(hdr.probe.a[16:0]) { special: mark; default: accept; }
    }
    state mark { meta.is_special = true; transition accept; }
}

control In(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    register<bit<12>>(4) cells;
    register<bit<64>>(2) wide;
    counter(4, CounterType.packets_and_bytes) seen;
    meter(2, MeterType.packets) policer;
    direct_counter(CounterType.packets_and_bytes) hits;
    direct_meter<bit<32>>(MeterType.packets) limit;
    action_profile(8) plain;
    action_selector(HashAlgorithm.crc16, 8, 16) hashed;

    action answer(bit<9> port, bit<32> result) { std.egress_spec = port; hdr.probe.result = result; }
    action drop() { mark_to_drop(std); }
    action police() { limit.read(hdr.probe.result); }

    table hosts {
        key = { hdr.probe.destination: exact; hdr.probe.b: exact; }
        actions = { answer; drop; NoAction; }
        counters = hits;
        size = 3;
    }
    table aged { key = { hdr.probe.b: exact; } actions = { NoAction; } support_timeout = true; }
    table routes { key = { hdr.probe.a: lpm; } actions = { answer; drop; } default_action = drop(); }
    table policed { key = { hdr.probe.b: exact; } actions = { police; } meters = limit; }
    table acl {
        key = { hdr.probe.a: ternary; hdr.probe.b: range; std.ingress_port: optional; hdr.probe.isValid(): exact; }
        actions = { answer; drop; }
    }
    table by_member { key = { hdr.probe.a: ternary; } actions = { answer; drop; } implementation = plain; }
    table by_group {
        key = { hdr.probe.b: exact; hdr.probe.a: selector; }
        actions = { answer; drop; }
        implementation = hashed;
    }
    table fixed {
        key = { hdr.probe.b: exact; }
        actions = { answer; drop; }
        const entries = { 1: answer(2, 100); }
        const default_action = drop();
    }
    table keyless { actions = { answer; drop; } default_action = answer(2, 200); }

    apply {
        std.egress_spec = 2;
        if (hdr.probe.ether_type != 0x88b5) { drop(); }
        else if (hdr.probe.test == Test.ECHO) { std.egress_spec = (bit<9>) hdr.probe.b; }
        else if (hdr.probe.test == Test.EXACT) { hosts.apply(); aged.apply(); }
        else if (hdr.probe.test == Test.LPM) { routes.apply(); }
        else if (hdr.probe.test == Test.TERNARY) { acl.apply(); }
        else if (hdr.probe.test == Test.PROFILE) { by_member.apply(); }
        else if (hdr.probe.test == Test.SELECTOR) { by_group.apply(); }
        else if (hdr.probe.test == Test.REGISTER) {
            bit<12> old;
            cells.read(old, hdr.probe.a);
            cells.write(hdr.probe.a, (bit<12>) hdr.probe.b);
            wide.write(0, (bit<64>) hdr.probe.b << 40);
            hdr.probe.result = (bit<32>) old;
        }
        else if (hdr.probe.test == Test.COUNTER) { seen.count(hdr.probe.a); }
        else if (hdr.probe.test == Test.METER) {
            if (!policed.apply().hit) { policer.execute_meter(hdr.probe.a, hdr.probe.result); }
        }
        else if (hdr.probe.test == Test.MULTICAST) { std.mcast_grp = hdr.probe.b; }
        else if (hdr.probe.test == Test.CLONE) { clone(CloneType.I2E, hdr.probe.a); drop(); }
        else if (hdr.probe.test == Test.CRC16) {
            hash(hdr.probe.result, HashAlgorithm.crc16_custom, 32w0, { hdr.probe.a, hdr.probe.b }, 64w1 << 32);
        }
        else if (hdr.probe.test == Test.CRC32) {
            hash(hdr.probe.result, HashAlgorithm.crc32_custom, 32w0, { hdr.probe.a, hdr.probe.b }, 64w1 << 32);
        }
        else if (hdr.probe.test == Test.DIGEST) { digest<learned_t>(1, { hdr.probe.a, std.ingress_port }); }
        else if (hdr.probe.test == Test.FIXED) { fixed.apply(); }
        else if (hdr.probe.test == Test.VALUE_SET) { hdr.probe.result = (bit<32>) (bit<1>) meta.is_special; }
        else { keyless.apply(); }
    }
}

control Out(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply { if (hdr.probe.test == Test.MULTICAST) { hdr.probe.result = (bit<32>) std.egress_rid; } }
}

control Nothing(inout headers_t hdr, inout metadata_t meta) { apply {} }
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), Nothing(), In(), Out(), Nothing(), Deparse()) main;
