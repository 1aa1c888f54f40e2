// The end of a connection that the data reaches: checking, acknowledging, and finding what is missing.
//
// A go-back-N receiver takes only the next packet in sequence. A selective one (closlab's own) takes any,
// and asks again for a packet that stays missing for longer than reordering would explain.
#include "engine.h"

enum { READS_IN_FLIGHT = 16 };

// A mark is 0 for a packet that has arrived. Otherwise it is a time, shifted left by two, with this state:
enum { MARK_MISSED = 1, MARK_ASKED = 2, MARK_ASKED_AGAIN = 3, MARK_STATE = 3 };

static inline uint64_t *mark_of(const Receiver *rx, uint64_t index) { return &rx->marks[index & rx->marks_mask]; }

static inline void reply(Engine *e, Flow *flow, Packet *packet) {
    if (e->config.whole_frames) frame_seal(packet);
    if (UNLIKELY(e->shim) && packet->bytes[AT_OPCODE] == ACKNOWLEDGE) packet = shim_add(e, packet, e->shim);
    queue_push(flow->rx.port, flow->rx.queue, packet);
    port_request(e, flow->rx.port);
}

static inline void send_acknowledge(Engine *e, Flow *flow, unsigned syndrome, uint64_t index, uint64_t count) {
    Packet *packet = frame_new(e, &flow->rx.reply, ACKNOWLEDGE, psn_of(flow, index), 0, AETH_BYTES, 0);
    put32(packet->bytes + AT_EXTENSION, syndrome << 24 | (uint32_t)(count & 0xffffff));
    reply(e, flow, packet);
}

static inline uint64_t messages_done(const Flow *flow) {
    uint64_t expected = flow->rx.expected;
    if (!flow->config.message_bytes) return flow->messages.delivered;
    if (expected == flow->packets) return divide_up(expected, flow->message_packets);
    return expected < flow->message_packets ? 0 : expected / flow->message_packets;
}

static void send_cnp(Engine *e, Flow *flow) {
    Packet *packet = frame_new(e, &flow->rx.reply, CNP, 0, 0, CNP_BYTES, 0);
    packet->bytes[AT_BECN] = 0x40;
    memset(packet->bytes + AT_EXTENSION, 0, CNP_BYTES);
    flow->rx.next_cnp_ps = e->status.now_ps + flow->config.nic->cnp_interval_ps;
    flow->result.cnps++;
    reply(e, flow, packet);
}

// One request for each message that the packets belong to.
static void send_read_requests(Engine *e, Flow *flow, uint64_t first, uint64_t end) {
    for (uint64_t stop; first < end; first = stop) {
        stop = MIN(end, message_end(flow, first));
        uint64_t offset = bytes_before(flow, first);
        Packet *packet = frame_new(e, &flow->rx.reply, READ_REQUEST, psn_of(flow, first), 0, RETH_BYTES, 0);
        frame_put_reth(packet, offset, flow_number(e, flow), (uint32_t)(bytes_before(flow, stop) - offset));
        reply(e, flow, packet);
    }
}

// Asks for the next message, or for as many as may be in flight if the flow has no pauses.
static void reader_post(Engine *e, Flow *flow) {
    Receiver *rx = &flow->rx;
    uint64_t ahead = flow->config.idle_ps ? 1 : MAX(1, MIN(READS_IN_FLIGHT, MOST_IN_FLIGHT / flow->message_packets));
    uint64_t end = MIN((messages_done(flow) + ahead) * flow->message_packets, flow->packets);
    send_read_requests(e, flow, rx->requested, end);
    rx->requested = end;
    timer_set(e, &flow->tx.timeout, e->status.now_ps + flow->config.nic->timeout_ps);
}

static void reader_on_timeout(Engine *e, Flow *flow) {
    send_read_requests(e, flow, flow->rx.seen, flow->rx.requested);
}

static void reader_on_progress(Engine *e, Flow *flow) {
    flow->tx.retries = 0;
    if (flow->rx.expected == flow->packets) {
        flow_end(e, flow, FLOW_FINISHED);
        if (flow->config.idle_ps) burst_over(e, flow, e->status.now_ps);
    } else if (flow->config.idle_ps && flow->rx.expected == flow->rx.requested) {
        timer_stop(&flow->tx.timeout);
        burst_over(e, flow, e->status.now_ps);
    } else {
        reader_post(e, flow);
    }
}

static bool homa_is_starved(const Engine *, const Flow *);

static void ask_again(Engine *e, Flow *flow, uint64_t first, uint64_t end) {
    if (first == end || (flow->config.verb == VERB_HOMA && homa_is_starved(e, flow))) return;
    if (flow->config.verb == VERB_READ) send_read_requests(e, flow, first, end);
    else
        send_acknowledge(e, flow, SYNDROME_NAK, first, flow->config.nic->selective ? end - first : messages_done(flow));
}

// How long a request for a missing packet is given: twice the slowest repair so far.
static uint64_t repair_wait_ps(const Flow *flow) {
    uint64_t repair_ps = flow->rx.repair_ps;
    return MAX(flow->rx.reorder_ps, repair_ps ? 2 * repair_ps : flow->config.nic->timeout_ps / 4);
}

// Asks for those packets of a range that have been in their state for `wait_ps`. Returns where it stopped:
// at the end, or with `in_order` at the first packet that is not due yet.
static uint64_t ask_overdue(Engine *e, Flow *flow, Range range, uint64_t wait_ps, bool in_order) {
    uint64_t now_ps = e->status.now_ps, run = range.first, index = range.first;
    for (; index < range.end; index++) {
        uint64_t *mark = mark_of(&flow->rx, index);
        if (*mark && (*mark >> 2) + wait_ps <= now_ps) {
            *mark = now_ps << 2 | MIN((*mark & MARK_STATE) + 1, MARK_ASKED_AGAIN);
            continue;
        }
        if (*mark && in_order) break;
        ask_again(e, flow, run, index);
        run = index + 1;
    }
    ask_again(e, flow, run, index);
    return index;
}

static void report_due(Engine *e, Timer *timer) {
    Flow *flow = OWNER(Flow, rx.report, timer);
    Receiver *rx = &flow->rx;
    rx->unreported = ask_overdue(e, flow, (Range){MAX(rx->unreported, rx->expected), rx->seen}, rx->reorder_ps, true);
    if (rx->unreported < rx->seen) timer_set(e, timer, (*mark_of(rx, rx->unreported) >> 2) + rx->reorder_ps);
    if (rx->expected < rx->unreported)
        timer_set(e, &rx->repeat, MIN(rx->repeat.due_ps, e->status.now_ps + repair_wait_ps(flow)));
}

static void repeat_due(Engine *e, Timer *timer) {
    Flow *flow = OWNER(Flow, rx.repeat, timer);
    Receiver *rx = &flow->rx;
    if (rx->expected >= rx->unreported) return;
    ask_overdue(e, flow, (Range){rx->expected, rx->unreported}, repair_wait_ps(flow), false);
    timer_set(e, timer, e->status.now_ps + repair_wait_ps(flow) / 2 + 1);
}

static COLD void marks_grow(Receiver *rx, uint64_t needed) {
    uint64_t size = 64;
    while (size < needed) size *= 2;
    uint64_t *marks = zeroed(size, sizeof *marks);
    for (uint64_t index = rx->expected; index < rx->seen; index++) marks[index & (size - 1)] = *mark_of(rx, index);
    free(rx->marks);
    rx->marks = marks, rx->marks_mask = size - 1;
}

// Takes a packet while others are missing. Returns false for one that it has already.
static bool place_out_of_order(Engine *e, Flow *flow, uint64_t index, bool resent) {
    Receiver *rx = &flow->rx;
    uint64_t now_ps = e->status.now_ps;
    if (index >= rx->seen) {
        if (!rx->marks || index - rx->expected > rx->marks_mask) marks_grow(rx, index - rx->expected + 1);
        if (index > rx->seen && !timer_is_set(&rx->report)) timer_set(e, &rx->report, now_ps + rx->reorder_ps);
        for (; rx->seen < index; rx->seen++) *mark_of(rx, rx->seen) = now_ps << 2 | MARK_MISSED;
        *mark_of(rx, rx->seen++) = 0;
        return true;
    }
    uint64_t mark = *mark_of(rx, index), waited_ps = now_ps - (mark >> 2);
    if (!mark) return false;
    // Only a first transmission shows how late packets can be.
    if (!resent) rx->reorder_ps = MAX(rx->reorder_ps, 2 * waited_ps);
    else if ((mark & MARK_STATE) == MARK_ASKED)
        rx->repair_ps = MAX(rx->repair_ps, MIN(waited_ps, flow->config.nic->timeout_ps / 2));
    *mark_of(rx, index) = 0;
    while (rx->expected < rx->seen && !*mark_of(rx, rx->expected)) rx->expected++;
    return true;
}

static bool payload_is_right(Engine *e, const Flow *flow, const Packet *packet, Segment s) {
    uint8_t expected[s.payload];
    payload_write(e, flow, s, expected);
    return !memcmp(expected, packet->bytes + AT_EXTENSION + segment_extension(flow, s), s.payload);
}

static inline bool data_is_right(Engine *e, const Flow *flow, const Packet *packet, Segment s) {
    uint32_t length = AT_EXTENSION + segment_extension(flow, s) + (s.payload + 3) / 4 * 4 + ICRC_BYTES;
    return packet->length == length && packet->bytes[AT_OPCODE] == segment_opcode(flow, s) &&
           (!e->config.whole_frames || payload_is_right(e, flow, packet, s));
}

static inline void measure_order(Flow *flow, const Packet *packet, uint64_t index) {
    if (roce_is_resent(packet->bytes)) return;
    if (index >= flow->rx.seen_fresh) {
        flow->rx.seen_fresh = index + 1;
        return;
    }
    flow->result.out_of_order += index + 1 < flow->rx.seen_fresh;
    flow->result.reorder_depth = MAX(flow->result.reorder_depth, flow->rx.seen_fresh - 1 - index);
}

static bool homa_on_data(Engine *, Flow *, const Packet *, uint64_t index, bool is_new);

static inline void receiver_on_data(Engine *e, Flow *flow, const Packet *packet) {
    Receiver *rx = &flow->rx;
    const NicConfig *nic = flow->config.nic;
    uint64_t index = (uint64_t)index_of(flow, packet, rx->expected), before = rx->expected;
    // A late copy of a message that is over can't be checked any more.
    bool is_known = index < flow->packets && (flow->config.message_bytes || messages_hold(&flow->messages, index));
    Segment s = is_known ? segment_at(flow, index) : (Segment){0};
    if (index >= flow->packets || (is_known && !data_is_right(e, flow, packet, s))) {
        flow->result.corrupt++;
        return;
    }
    measure_order(flow, packet, index);
    if ((packet->bytes[AT_TOS] & 3) == ECN_MARKED) {
        flow->result.ecn_marked++;
        if (nic->sends_cnps && e->status.now_ps >= rx->next_cnp_ps) send_cnp(e, flow);
    }
    bool is_new = index >= before;
    if (index == before && rx->seen == before) {
        rx->seen = ++rx->expected, rx->nak_sent = false;
    } else if (is_new && nic->selective) {
        is_new = place_out_of_order(e, flow, index, roce_is_resent(packet->bytes));
    } else if (is_new) {
        if (!rx->nak_sent) ask_again(e, flow, before, message_end(flow, before));
        rx->nak_sent = true;
        return;
    }
    if (is_new) flow->result.delivered_bytes += s.payload, e->status.delivered_bytes += s.payload;
    if (flow->config.verb == VERB_READ) {
        if (is_new) reader_on_progress(e, flow);
        return;
    }
    if (!flow->config.message_bytes) job_on_delivered(e, flow);
    if (UNLIKELY(flow->config.verb == VERB_HOMA) && homa_on_data(e, flow, packet, index, is_new)) return;
    bool asked = packet->bytes[AT_PSN] & 0x80, gap_closed = rx->expected > before + 1;
    if ((asked || gap_closed) && rx->expected)
        send_acknowledge(e, flow, SYNDROME_ACK, rx->expected - 1, messages_done(flow));
}
