// Sends a frame where a table says, by its arrival port. Frames of two types ask for something more.
#include <core.p4>
#include <v1model.p4>

const bit<16> MEASURE = 0x88b5;  // the source address becomes the queue's depth, the destination the time
const bit<16> LOG = 0x88b6;

header ethernet_t {
    bit<48> dst;
    bit<48> src;
    bit<16> ether_type;
}
header probe_t { bit<8> priority; }

struct headers_t {
    ethernet_t ethernet;
    probe_t    probe;
}
struct metadata_t {}

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.ethernet);
        transition select(hdr.ethernet.ether_type) {
            MEASURE: probe;
            default: accept;
        }
    }
    state probe {
        packet.extract(hdr.probe);
        transition accept;
    }
}

control In(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    action drop() { mark_to_drop(std); }
    action forward(bit<9> port) { std.egress_spec = port; }
    table wires {
        key = { std.ingress_port: exact; }
        actions = { forward; drop; }
        default_action = drop();
    }
    apply {
        wires.apply();
        if (hdr.probe.isValid()) std.priority = (bit<3>) hdr.probe.priority;
        if (hdr.ethernet.ether_type == LOG) log_msg("a frame on port {}", {std.ingress_port});
        if (std.parser_error != error.NoError) drop();
    }
}

control Out(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        if (hdr.probe.isValid()) {
            hdr.ethernet.src = (bit<48>) std.enq_qdepth;
            hdr.ethernet.dst = std.egress_global_timestamp;
        }
    }
}

control Verify(inout headers_t hdr, inout metadata_t meta) { apply {} }
control Update(inout headers_t hdr, inout metadata_t meta) { apply {} }
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), Verify(), In(), Out(), Update(), Deparse()) main;
