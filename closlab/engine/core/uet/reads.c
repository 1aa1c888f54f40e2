// READ over Ultra Ethernet. The reader sends one request for each message, with PSNs of its own, and the responder
// acknowledges each. The responder then sends the data as any sender does, and mends its losses itself.
#include "transport/queue_pair.h"

enum { CHECKS_IN_PATIENCE = 8 };  // how often a reader asks whether a silent responder is still there

// How many messages begin before this packet.
static inline uint64_t messages_begun(const QueuePair *qp, uint64_t index) {
    return divide_up(index, qp->message_packets);
}

// ---- The reader

static void uet_send_read_request(Engine *e, Receiver *rx, uint64_t message, bool resent) {
    const QueuePair *qp = &rx->qp;
    unsigned flags = PDS_ASKS_FOR_ACK | (resent ? PDS_RESENT : 0);
    Packet *packet = uet_frame_new(e, &qp->headers, pds_prologue(PDS_REQUEST, NEXT_STANDARD_REQUEST, flags),
                                   psn_of(qp, message), PDS_BYTES + SES_BYTES, 0);
    put16(packet->bytes + AT_PDS_OFFSET, (uint32_t)(MIN(rx->uet.taken_requests, message) - 1 - message));
    Segment whole = planned_segment(qp, message * qp->message_packets);
    whole.last = true;
    uet_put_request(qp, packet->bytes + AT_PDS + PDS_BYTES, SES_READ, whole);
    uet_reply(e, rx, packet, qp->config.source_port ^ rx->uet.request_entropy % CONTROL_PATHS);
}

// Asks for the next message, or for as many as may be in flight if the flow has no pauses.
static void uet_reader_post(Engine *e, Receiver *rx) {
    QueuePair *qp = &rx->qp;
    uint64_t first = messages_begun(qp, rx->requested), now_ps = e->status.now_ps;
    uint64_t end = MIN(rx->messages_done + (qp->config.idle_ps ? 1 : READS_IN_FLIGHT), messages_begun(qp, qp->packets));
    if (first >= end) return;
    if (!timer_is_set(&qp->retry.timer)) rx->uet.heard_ps = now_ps;
    if (rx->uet.taken_requests >= first) rx->uet.requested_ps = now_ps;
    for (uint64_t message = first; message < end; message++) uet_send_read_request(e, rx, message, false);
    rx->requested = MIN(end * qp->message_packets, qp->packets);
    timer_set(e, &qp->retry.timer, MIN(qp->retry.timer.due_ps, now_ps + uet_timeout_ps(qp)));
}

// The responder has the requests for so many messages.
static void uet_reader_confirm(Engine *e, Receiver *rx, uint64_t messages) {
    if (messages <= rx->uet.taken_requests) return;
    rx->uet.taken_requests = messages;
    rx->uet.requested_ps = e->status.now_ps;
}

static COLD void uet_reader_on_ack(Engine *e, Receiver *rx, const Packet *packet) {
    int64_t taken = uet_index_of(&rx->qp, packet, rx->uet.taken_requests) + 1;
    if (!rx->qp.is_requester || taken < 0 || (uint64_t)taken > messages_begun(&rx->qp, rx->requested)) {
        rx->qp.extras.corrupt++;
        return;
    }
    rx->uet.heard_ps = e->status.now_ps;
    uet_reader_confirm(e, rx, (uint64_t)taken);
}

// One more message is whole, and has been acknowledged.
static void uet_reader_on_message(Engine *e, Receiver *rx) {
    QueuePair *qp = &rx->qp;
    uet_reader_confirm(e, rx, messages_begun(qp, rx->seen));
    if (qp->done == qp->packets) queue_pair_close(e, qp, FLOW_FINISHED);
    else if (qp->config.idle_ps) timer_stop(&qp->retry.timer);
    else uet_reader_post(e, rx);
    if (qp->config.idle_ps) burst_over(e, qp, e->status.now_ps);
}

// It repeats the requests that are overdue. If the responder has them all, it repeats one only to see that the
// responder is still there.
static COLD void uet_reader_on_expiry(Engine *e, Timer *timer) {
    QueuePair *qp = OWNER(QueuePair, retry.timer, timer);
    Receiver *rx = as_receiver(qp);
    uint64_t now_ps = e->status.now_ps, silent_ps = now_ps - MAX(rx->uet.heard_ps, rx->arrival_ps);
    uint64_t check_ps = MIN(uet_patience_ps(qp) / CHECKS_IN_PATIENCE, LONGEST_STALL_PS) + 1;
    if (silent_ps > check_ps && silent_ps - check_ps >= uet_patience_ps(qp)) {
        requester_fail(e, qp);
        return;
    }
    uint64_t requests = messages_begun(qp, rx->requested), wait_ps = uet_wait_ps(qp, silent_ps);
    uet_reader_confirm(e, rx, messages_begun(qp, rx->seen));
    if (rx->uet.taken_requests >= requests) {
        if (silent_ps >= 2 * check_ps) rx->uet.request_entropy++;
        if (silent_ps >= check_ps) uet_send_read_request(e, rx, requests - 1, true);
        timer_set(e, timer, now_ps + (silent_ps < check_ps ? check_ps - silent_ps : check_ps));
        return;
    }
    if (now_ps - rx->uet.requested_ps >= wait_ps) {
        qp->extras.timeouts++;
        rx->uet.request_entropy++;
        rx->uet.requested_ps = now_ps;
        for (uint64_t message = rx->uet.taken_requests; message < requests; message++)
            uet_send_read_request(e, rx, message, true);
    }
    timer_set(e, timer, MAX(rx->uet.requested_ps + wait_ps, now_ps + wait_ps / 16));
}

// ---- The responder

// It keeps a request that has overtaken others, and serves them all in order.
static COLD void uet_responder_on_request(Engine *e, Sender *tx, const Packet *packet) {
    QueuePair *qp = &tx->qp;
    uint64_t taken = messages_begun(qp, tx->posted), message = (uint64_t)uet_index_of(qp, packet, taken);
    if (qp->is_requester || message >= MIN(taken + READS_IN_FLIGHT, messages_begun(qp, qp->packets))) {
        qp->extras.corrupt++;
        return;
    }
    if (tx->has_started) pace_changed(e, tx);  // which wakes a control that was dormant
    else sender_start(e, tx);
    if (message >= taken) tx->responder.early |= (uint64_t)1 << (message - taken);
    for (; tx->responder.early & 1; tx->responder.early >>= 1, taken++) tx->posted = message_end(qp, tx->posted);
    Packet *ack = uet_frame_new(e, &qp->headers, pds_prologue(PDS_PLAIN_ACK, NEXT_NONE, uet_echoed_flags(packet)),
                                psn_of(qp, taken - 1), PDS_BYTES, 0);
    put16(ack->bytes + AT_PDS_OFFSET, (uint32_t)(message - (taken - 1)));
    uet_send_control(e, tx, ack, get16(packet->bytes + AT_UDP));
    uet_go_on(e, tx);
}
