// For libFuzzer: three NICs in live flows, around a switch that mistreats their frames as the input says.
// Its first two bytes choose the transport. Each further four are an Edit.
#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "api.h"
#include "control/congestion.h"
#include "control/paths.h"
#include "jobs/api.h"
#include "nic/api.h"
#include "switch/pipeline.h"

enum { HOSTS = 3, FLOWS = 3, MTU = 256, US = 1000000, MOST_EDITS = 64, MOST_EVENTS = 200000 };
enum { AT_TYPE = 12, AT_IP = 14, AT_OPCODE = 42, AT_EXTENSION = 54 };
// The first three are what any network does.
enum { DROP, DUPLICATE, DELAY, SET, ADD, RESIZE, DISGUISE, MISROUTE, CHANGES };
enum { RESEAL = 0x80 };

typedef struct Edit {
    uint8_t after;  // so many frames, modulo 32
    uint8_t change, at, value;
} Edit;

static Chassis *chassis;
static const Edit *edit, *edits_end;
static unsigned passed;
static Packet *held;
static bool has_forged;

static Packet *resized(Packet *packet, uint32_t length, uint32_t stored) {
    packet = chassis->grow(chassis, packet, stored);
    if (stored > packet->stored) memset(packet->bytes + packet->stored, 0, stored - packet->stored);
    packet->length = (uint16_t)length;
    packet->stored = (uint16_t)stored;
    return packet;
}

// A right ICRC takes the damage to the transport.
static void reseal(Packet *packet) {
    if (packet->stored != packet->length || packet->length < AT_EXTENSION + 4) return;
    uint32_t crc = ~0u, end = packet->length - 4u;
    for (uint32_t at = AT_IP - 8; at < end; at++) {
        bool is_masked = at < AT_IP || at == 15 || at == 22 || at / 2 == 12 || at / 2 == 20 || at == 46;
        crc ^= is_masked ? 0xff : packet->bytes[at];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1) * 0xedb88320;
    }
    for (uint32_t byte = 0; byte < 4; byte++) packet->bytes[end + byte] = (uint8_t)(~crc >> 8 * byte);
}

// Into a pause, a credit, a source pause, a shim or a cell.
static Packet *disguised(Packet *packet, unsigned kind) {
    static const uint8_t starts[][4] = {
        {0x88, 0x08, 1, 1}, {0x88, 0x08, 0xc1, 0xed}, {0x88, 0xb5, 4, 0}, {0x88, 0xb6, 0xf0, 0}, {0x88, 0xb7, 0x33, 0}};
    if (packet->stored < AT_IP) return packet;
    packet = resized(packet, packet->length + 4u, packet->stored + 4u);
    memmove(packet->bytes + AT_TYPE + 4, packet->bytes + AT_TYPE, packet->stored - AT_TYPE - 4u);
    memcpy(packet->bytes + AT_TYPE, starts[kind % 5], 4);
    return packet;
}

static Packet *forged(Packet *packet, const Edit *how, unsigned change) {
    uint32_t length = how->at < 250 ? how->at : how->value * 250u;
    has_forged = true;
    if (change == RESIZE)
        packet = resized(packet, length, how->value & 1 || length < packet->stored ? length : packet->stored);
    else if (change == DISGUISE) packet = disguised(packet, how->value);
    else if (how->at % 128 < packet->stored)
        packet->bytes[how->at % 128] = (uint8_t)(how->value + (change == ADD) * packet->bytes[how->at % 128]);
    if (how->change & RESEAL) reseal(packet);
    return packet;
}

// A host's address ends in its port. A lone rank's contribution is its result too.
static uint32_t route(Packet *packet, uint32_t port) {
    if (packet->bytes[0] == 1) {
        packet->bytes[AT_OPCODE] = 1;
        return port;
    }
    return packet->bytes[5];
}

static void ingress(Pipeline *pipeline, Packet *packet, uint32_t port) {
    (void)pipeline;
    port = route(packet, port);
    for (; packet && edit < edits_end && passed >= edit->after % 32u; edit++, passed = 0) {
        unsigned change = edit->change % CHANGES;
        if (change == DROP) {
            chassis->drop(chassis, packet);
            packet = NULL;
        } else if (change == MISROUTE) port = edit->value % HOSTS + 1;
        else if (change == DUPLICATE) {
            Packet *twin = resized(chassis->allocate(chassis, 0), packet->length, packet->stored);
            memcpy(twin->bytes, packet->bytes, packet->stored);
            chassis->enqueue(chassis, twin, port, 0);
        } else if (change == DELAY) {
            static uint32_t held_port;
            Packet *earlier = held;
            uint32_t earlier_port = held_port;
            held = packet;
            held_port = port;
            packet = earlier;
            port = earlier_port;
        } else packet = forged(packet, edit, change);
    }
    passed++;
    if (packet) chassis->enqueue(chassis, packet, port, 0);
}

static Packet *egress(Pipeline *pipeline, Packet *packet, const Dequeue *dequeue) {
    (void)pipeline;
    (void)dequeue;
    return packet;
}

static Engine *star(bool whole_frames) {
    static Pipeline pipeline = {.ingress = ingress, .egress = egress};
    EngineConfig config = {.nodes = HOSTS + 1,
                           .ports = 2 * HOSTS,
                           .flows = FLOWS,
                           .slot_shift = 16,
                           .slot_bits = 6,
                           .longest_frame = MTU + 128,
                           .whole_frames = whole_frames};
    for (int class = 0; class < CLASSES; class ++) config.quantum[class] = 2 * MTU;
    Engine *e = engine_new(&config);
    for (uint32_t host = 0; host < HOSTS; host++) {
        host_add(e, host, &(HostConfig){.first_port = host, .ports = 1, .bonded = 1, .address = 0x0a000001 + host});
        host_listen(e, host, host == 0);
    }
    chassis = switch_add(e, HOSTS,
                         &(SwitchConfig){.first_port = HOSTS,
                                         .ports = HOSTS,
                                         .lowest_number = 1,
                                         .cpu_port = 510,
                                         .tick_ps = 1000,
                                         .pool_bytes = 1 << 24,
                                         .alpha = 1,
                                         .lossy_alpha = 1});
    switch_attach(e, HOSTS, &pipeline);
    for (uint32_t host = 0; host < HOSTS; host++) port_join(e, host, HOSTS + host);
    for (uint32_t port = 0; port < 2 * HOSTS; port++)
        port_configure(e, port, &(LinkConfig){.rate_bps = 100000000000, .delay_ps = US / 20, .up = 1});
    return e;
}

// Small plug-ins that between them use every path through the NIC.
static void slow_down(Pace *pace, uint64_t now_ps) {
    pace->rate_bps = pace->line_bps / 4;
    pace->wake_ps = now_ps + US;
}
static void speed_up(Pace *pace, uint64_t now_ps) {
    (void)now_ps;
    pace->rate_bps = pace->line_bps;
}
static void slow_on_loss(Pace *pace, uint64_t now_ps, const LostPackets *lost) {
    assert(lost->count);
    slow_down(pace, now_ps);
}
static void set_window(Pace *pace, uint64_t now_ps, const Ack *ack) {
    assert(ack->rtt_ps <= now_ps && ack->hops <= MOST_HOPS);
    pace->window_bytes = ack->new_round ? MTU : 4 * MTU;
}
static void hold_ungranted(const Pace *pace, OutgoingPacket *packet) {
    packet->held = packet->number > pace->state[0] + 2;
    packet->priority = (uint32_t)packet->number;
    packet->rank = packet->left_bytes;
}
static void take_grant(Pace *pace, uint64_t now_ps, uint32_t word) {
    (void)now_ps;
    if (word > pace->state[0]) pace->state[0] = word;
}
static void grant(Inflow *inflow, uint64_t now_ps) {
    (void)now_ps;
    inflow->send_feedback(inflow, (uint32_t)inflow->next_number);
}
static void grant_on_data(Inflow *inflow, uint64_t now_ps, const IncomingPacket *packet) {
    if (packet->is_new) grant(inflow, now_ps);
}
static uint32_t random_path(Paths *paths, uint64_t now_ps, bool resent) {
    (void)now_ps, (void)resent;
    return random_below(paths, MOST_ENTROPIES);
}

static NicConfig nic_config(unsigned choice, unsigned verb) {
    enum { NONE, BY_CNPS, BY_ACKS, BY_GRANTS, SPRAYED, CHOICES };
    static const CongestionControl controls[CHOICES] = {
        [BY_CNPS] = {.on_cnp = slow_down, .on_timer = speed_up, .on_loss = slow_on_loss},
        [BY_ACKS] = {.on_ack = set_window},
        [BY_GRANTS] = {.plan = hold_ungranted,
                       .on_feedback = take_grant,
                       .on_data = grant_on_data,
                       .on_receiver_timer = grant},
    };
    static const PathChoice sprayed = {.choose = random_path};
    unsigned control = verb == VERB_AGGREGATE ? NONE : (choice >> 2 & 7) % (verb == VERB_READ ? BY_ACKS : CHOICES);
    NicConfig nic = {.mtu = MTU,
                     .ack_every = choice & 2 ? 4 : 1,
                     .retries = 2 * MOST_EDITS,
                     .timeout_ps = choice & 64 ? 0 : 5 * US,
                     .reorder_ps = choice & 32 ? UINT64_MAX : US / 2,
                     .selective = choice & 1 || control == BY_GRANTS,
                     .sends_cnps = true,
                     .control = &controls[control],
                     .paths = control == SPRAYED ? &sprayed : NULL,
                     .telemetry = control == BY_ACKS,
                     .labels = control == BY_GRANTS && verb == VERB_WRITE,
                     .priorities = control == BY_GRANTS ? 4 : 0};
    nic_config_complete(&nic);
    return nic;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2 || size > 2 + MOST_EDITS * sizeof(Edit)) return 0;
    edit = (const Edit *)(data + 2);
    edits_end = edit + (size - 2) / sizeof(Edit);
    passed = 0;
    held = NULL;
    has_forged = false;
    unsigned verb = (data[0] >> 2) % VERB_OBSERVED;
    NicConfig nic = nic_config(data[1], verb);
    Engine *e = star(data[0] & 1);
    FlowConfig flows[FLOWS] = {{.src = 0, .dst = 2, .bytes = 5001, .message_bytes = 5001, .first_psn = 0xfffffa},
                               {.src = 1, .dst = 2, .bytes = 3000, .message_bytes = 1100, .idle_ps = US / 10},
                               {.src = 2, .dst = 0, .bytes = 600, .message_bytes = 200, .first_psn = 0x7fffff}};
    bool is_job = verb == VERB_AGGREGATE || (verb != VERB_READ && data[1] & 0x80);
    TaskConfig tasks[FLOWS];
    for (uint32_t number = 0; number < FLOWS; number++) {
        FlowConfig flow = flows[number];
        flow.nic = &nic;
        flow.verb = (uint8_t)verb;
        flow.pairs = 1;
        flow.is_traced = number == 0;
        if (verb == VERB_AGGREGATE) flow.dst = flow.src;
        flow.round_trip_ps = data[0] & 2 ? US / 3 : US / 30;
        flow.worker = (WorkerConfig){.tree = number, .slots = 4, .ranks = 1};
        tasks[number] = (TaskConfig){.kind = TASK_SEND, .subject = number, .amount = flow.bytes, .times = 3};
        if (is_job) flow.bytes = flow.message_bytes = flow.idle_ps = 0;
        flow_add(e, &flow);
    }
    WaitConfig wait = {.task = 2, .on = 0, .need = 1, .per = 1};
    if (verb == VERB_AGGREGATE) wait = (WaitConfig){.task = 2, .on = 2, .need = 1, .per = 1, .lead = 1};
    static const uint64_t latencies_ps[FLOWS];
    if (is_job)
        job_add(e, &(JobConfig){.tasks = tasks,
                                .waits = &wait,
                                .task_count = FLOWS,
                                .wait_count = 1,
                                .task_nodes = (uint32_t[]){0, 1, 2},
                                .gpu_speeds = (double[]){1, 1, 1},
                                .latencies_ps = latencies_ps,
                                .flows = FLOWS,
                                .connections = FLOWS});
    const EngineStatus *status = engine_status(e);
    for (int step = 0; step < MOST_EVENTS / 1000 && status->open_flows; step++) engine_run(e, UINT64_MAX, 1000);
    assert(!status->open_flows || has_forged);
    for (uint32_t number = 0; number < FLOWS; number++) {
        FlowResult result = flow_result(e, number);
        assert(result.confirmed_bytes <= flows[number].bytes);
        // A job's receiver doesn't know how long a message is, so it believes a forged last packet.
        assert(result.delivered_bytes <= flows[number].bytes || (is_job && has_forged));
        assert(has_forged || (result.outcome == FLOW_FINISHED && result.delivered_bytes == flows[number].bytes));
    }
    engine_free(e);
    return 0;
}
