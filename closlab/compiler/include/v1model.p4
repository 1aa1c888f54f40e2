// The v1model architecture: what BMv2's simple_switch offers a program.
//
//   parser -> verify checksums -> ingress -> queues -> egress -> compute checksums -> deparser
//
// From V1MODEL_VERSION 20200408 there is PortId_t, and counters, meters and registers take their index's type.
#ifndef _V1_MODEL_P4_
#define _V1_MODEL_P4_

#include <core.p4>

#ifndef V1MODEL_VERSION
#define V1MODEL_VERSION 20180101
#endif
#if V1MODEL_VERSION < 20180101 || V1MODEL_VERSION > 20200408
#error V1MODEL_VERSION must be between 20180101 and 20200408
#endif
const bit<32> __v1model_version = V1MODEL_VERSION;

#define V1MODEL_METER_COLOR_GREEN 0
#define V1MODEL_METER_COLOR_YELLOW 1
#define V1MODEL_METER_COLOR_RED 2

match_kind { range, optional, selector }

enum CloneType { I2E, E2E }
enum CounterType { packets, bytes, packets_and_bytes }
enum HashAlgorithm { crc32, crc32_custom, crc16, crc16_custom, random, identity, csum16, xor16 }
enum MeterType { packets, bytes }

// ---- The pipeline

struct standard_metadata_t {
    bit<9> ingress_port;
    bit<9> egress_spec;                // ingress writes the port to leave by
    bit<9> egress_port;                // egress reads it
    bit<32> instance_type;             // 0 unless cloned, replicated, resubmitted or recirculated
    bit<32> packet_length;             // bytes
    bit<32> enq_timestamp;             // these five are for egress only
    bit<19> enq_qdepth;
    bit<32> deq_timedelta;
    bit<19> deq_qdepth;
    bit<5> qid;                        // the queue that the packet was in; p4c's own file lacks this field
    bit<48> ingress_global_timestamp;
    bit<48> egress_global_timestamp;
    bit<16> mcast_grp;                 // overrides egress_spec unless 0
    bit<16> egress_rid;
    bit<1> checksum_error;
    error parser_error;
    bit<3> priority;                   // picks the egress queue
}

parser Parser<H, M>(packet_in b, out H parsedHdr, inout M meta, inout standard_metadata_t standard_metadata);
control VerifyChecksum<H, M>(inout H hdr, inout M meta);
control Ingress<H, M>(inout H hdr, inout M meta, inout standard_metadata_t standard_metadata);
control Egress<H, M>(inout H hdr, inout M meta, inout standard_metadata_t standard_metadata);
control ComputeChecksum<H, M>(inout H hdr, inout M meta);
control Deparser<H>(packet_out b, in H hdr);

package V1Switch<H, M>(Parser<H, M> p, VerifyChecksum<H, M> vr, Ingress<H, M> ig, Egress<H, M> eg,
                       ComputeChecksum<H, M> ck, Deparser<H> dep);

// ---- State

#if V1MODEL_VERSION >= 20200408
typedef bit<9> PortId_t;

extern counter<I> { counter(bit<32> size, CounterType type); void count(in I index); }
extern meter<I> { meter(bit<32> size, MeterType type); void execute_meter<T>(in I index, out T result); }
extern register<T, I> {
    register(bit<32> size);
    void read(out T result, in I index);
    void write(in I index, in T value);
}
#else
extern counter { counter(bit<32> size, CounterType type); void count(in bit<32> index); }
extern meter { meter(bit<32> size, MeterType type); void execute_meter<T>(in bit<32> index, out T result); }
extern register<T> {
    register(bit<32> size);
    void read(out T result, in bit<32> index);
    void write(in bit<32> index, in T value);
}
#endif

// For a table's `counters`, `meters` and `implementation` properties.
extern direct_counter { direct_counter(CounterType type); void count(); }
extern direct_meter<T> { direct_meter(MeterType type); void read(out T result); }
extern action_profile { action_profile(bit<32> size); }
extern action_selector { action_selector(HashAlgorithm algorithm, bit<32> size, bit<32> outputWidth); }

// ---- A packet's fate. `index` keeps the metadata fields that are annotated @field_list(index).

extern void mark_to_drop(inout standard_metadata_t standard_metadata);
extern void truncate(in bit<32> length);
extern void clone(in CloneType type, in bit<32> session);
extern void clone_preserving_field_list(in CloneType type, in bit<32> session, bit<8> index);
extern void recirculate_preserving_field_list(bit<8> index);
extern void resubmit_preserving_field_list(bit<8> index);
extern void digest<T>(in bit<32> receiver, in T data);

// ---- Arithmetic

// result = base + algo(data) % max
extern void hash<O, T, D, M>(out O result, in HashAlgorithm algo, in T base, in D data, in M max);
// Both bounds can come up.
extern void random<T>(out T result, in T lo, in T hi);

extern void verify_checksum<T, O>(in bool condition, in T data, in O checksum, HashAlgorithm algo);
extern void update_checksum<T, O>(in bool condition, in T data, inout O checksum, HashAlgorithm algo);
extern void verify_checksum_with_payload<T, O>(in bool condition, in T data, in O checksum, HashAlgorithm algo);
extern void update_checksum_with_payload<T, O>(in bool condition, in T data, inout O checksum, HashAlgorithm algo);

// ---- Debugging

extern void assert(in bool check);
extern void assume(in bool check);
#ifdef __NO_ASSERTIONS__  // from the flag --ndebug
#define assert(...)
#define assume(...)
#endif
extern void log_msg(string msg);
extern void log_msg<T>(string msg, in T data);

// ---- Withdrawn. They are declared so that a use is answered with the replacement's name.

extern void mark_to_drop();
extern void clone3<T>(in CloneType type, in bit<32> session, in T data);
extern void recirculate<T>(in T data);
extern void resubmit<T>(in T data);
extern Checksum16 { Checksum16(); bit<16> get<D>(in D data); }

#endif
