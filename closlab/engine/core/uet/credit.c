// Carries a receiver's credit to an Ultra Ethernet sender, and the sender's wishes to the receiver.
//
// The congestion control decides both. On the wire each is a total since the connection began, so a later packet makes
// up for a lost one.
#include "transport/queue_pair.h"

enum { CONTROL_PATHS = 128, MOST_COUNTED_FLOWS = 64 };

// ---- The sender

static inline bool uet_waits_for_credit(const Sender *tx) { return !uet_has_credit(tx) && uet_has_backlog(tx); }

// Asks the control how much more it wants, and returns the total to tell the receiver.
static uint32_t uet_credit_target(Sender *tx) {
    UetSender *uet = tx->uet;
    uint64_t unsent_bytes = bytes_before(tx, tx->posted) - bytes_before(tx, tx->fresh);
    uint64_t packets = tx->posted - tx->fresh + uet->lost;
    Backlog backlog = {unsent_bytes + uet->lost_bytes + packets * tx->qp.uet_overhead_bytes, 0};
    for (const Sender *other = tx->qp.port->queues[tx->qp.queue].first_ready;
         other && backlog.waiting_flows < MOST_COUNTED_FLOWS; other = other->next_ready)
        backlog.waiting_flows++;
    uint32_t target = uet->granted + units_of(control_of(&tx->qp)->wanted_credit(&tx->pace, &backlog));
    if (units_ahead(target, uet->target) > 0) uet->target = target & UET_UNITS_MASK;
    return uet->target;
}

// Sends a frame that is no data, in the control class.
static void uet_send_control(Engine *e, Sender *tx, Packet *packet, unsigned source_port) {
    put16(packet->bytes + AT_UDP, source_port);
    packet->bytes[AT_TOS] = (uint8_t)(e->config.control_dscp << 2);
    frame_sum_ip(packet);
    nic_queue_frame(e, tx->qp.port, packet);
}

static COLD void uet_ask_for_credit(Engine *e, Sender *tx) {
    Packet *packet = uet_frame_new(e, &tx->qp.headers, pds_prologue(PDS_CONTROL, CONTROL_ASKS_FOR_CREDIT, 0),
                                   psn_of(&tx->qp, tx->fresh), PDS_LONG_BYTES, 0);
    put32(packet->bytes + AT_PDS_PAYLOAD, uet_credit_target(tx) << 8);
    // Each has another source port, so that one dead path doesn't take them all.
    uint64_t stream = e->status.now_ps;
    unsigned entropy = tx->paths ? (unsigned)(next_random(&stream) % CONTROL_PATHS) : 0;
    uet_send_control(e, tx, packet, tx->qp.config.source_port ^ entropy);
}

static void uet_sender_on_credit(Engine *e, Sender *tx, const Packet *packet) {
    uint32_t granted = get32(packet->bytes + AT_PDS_PAYLOAD) >> 8;
    int32_t units = units_ahead(granted, tx->uet->granted);
    if (units <= 0) return;
    tx->uet->granted = granted;
    control_on_feedback(e, tx, (uint32_t)units * UET_UNIT_BYTES);
}

// ---- The receiver

static inline void uet_reply(Engine *e, Receiver *rx, Packet *packet, unsigned source_port) {
    put16(packet->bytes + AT_UDP, source_port);
    queue_push(rx->qp.port, rx->qp.queue, packet);
    port_request(e, rx->qp.port);
}

static void uet_send_credit(Engine *e, Receiver *rx) {
    Packet *packet = uet_frame_new(e, &rx->qp.headers, pds_prologue(PDS_CONTROL, CONTROL_CREDIT, 0),
                                   psn_of(&rx->qp, rx->qp.done), PDS_LONG_BYTES, 0);
    put32(packet->bytes + AT_PDS_PAYLOAD, rx->uet.granted << 8);
    uet_reply(e, rx, packet, rx->qp.config.source_port ^ rx->uet.credits_sent++ % CONTROL_PATHS);
}

static void uet_grant(Engine *e, Receiver *rx, uint32_t bytes) {
    if (!bytes) return;
    rx->uet.granted = (rx->uet.granted + units_of(bytes)) & UET_UNITS_MASK;
    uet_send_credit(e, rx);
}

// Tells the control of a packet that carries a credit target.
static void uet_inflow_on_target(Engine *e, Receiver *rx, const Packet *packet, uint32_t target,
                                 IncomingPacket incoming) {
    if (units_ahead(target, rx->uet.target) > 0) rx->uet.target = target & UET_UNITS_MASK;
    incoming.wanted_bytes = (int64_t)units_ahead(rx->uet.target, rx->uet.granted) * UET_UNIT_BYTES;
    inflow_on_data(e, rx, packet, incoming);
}
