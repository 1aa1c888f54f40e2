// Charges a switch's frames to its buffer.
//
// The flow control charges a lossless frame to the port and class in which it arrived. A lossy frame is charged to its
// egress queue, and is dropped when neither that queue's static share nor the pool has room.
//
// A chip trims a packet before it queues it, but v1model cuts a frame only as it leaves. So in the queue of trimmed
// packets a frame counts as the shortest one, and the upper half of `Packet.enq_depth` keeps its length meanwhile.
#include "engine.h"

static inline unsigned kind_of(const Node *sw, const Packet *packet) { return sw->kind_of_tos[frame_tos(packet)]; }

// `index` is the number of the queue.
static INLINED bool buffer_admit(Engine *e, Node *sw, Queue *queue, unsigned index, Packet *packet) {
    if (packet->kind & KIND_LOSSLESS) {
        Port *from = &e->ports[packet->port];
        check_port(from);
        unsigned class = packet->kind & KIND_CLASS;
        if (UNLIKELY(!from->plain) && sw->flow_control->admit)
            return sw->flow_control->admit(e, from, class, packet->length);
        return pfc_admit(e, sw, from, class, packet->length);
    }
    if (sw->config.queue_packets && queue->packets >= sw->config.queue_packets) return false;
    if (sw->config.bounded >> index & 1 && queue->bytes + packet->length > sw->config.bounded_bytes) return false;
    if (UNLIKELY(sw->config.trimmed >> index & 1)) {
        packet->enq_depth = (uint32_t)packet->length << 16;
        packet->length = MIN(packet->length, SHORTEST_FRAME);
        if (queue->bytes + packet->length > 2 * (uint64_t)sw->config.bounded_bytes) return false;
    }
    return pool_take(sw, &queue->lossy_bytes, sw->shares[index], packet->length, sw->lossy_alpha);
}

// After `buffer_admit`, tells a packet how deep the queue is that it joins.
static INLINED void stamp_depth(const Node *sw, unsigned index, Packet *packet, uint32_t depth) {
    bool keeps_length = UNLIKELY(sw->config.trimmed >> index & 1) && !(packet->kind & KIND_LOSSLESS);
    packet->enq_depth = keeps_length ? packet->enq_depth | MIN(depth, UINT16_MAX) : depth;
}

static INLINED void buffer_release(Engine *e, Node *sw, Queue *queue, unsigned index, Packet *packet) {
    if (!(packet->kind & KIND_LOSSLESS)) {
        pool_give(sw, &queue->lossy_bytes, sw->shares[index], packet->length);
        if (UNLIKELY(sw->config.trimmed >> index & 1)) {
            packet->length = (uint16_t)(packet->enq_depth >> 16);
            packet->enq_depth &= UINT16_MAX;
        }
        return;
    }
    Port *from = &e->ports[packet->port];
    check_port(from);
    unsigned class = packet->kind & KIND_CLASS;
    if (UNLIKELY(!from->plain) && sw->flow_control->release) sw->flow_control->release(e, from, class, packet->length);
    else pfc_release(e, sw, from, class, packet->length);
}

// Whether admitting a frame to an empty queue and releasing it at once would change nothing. `from` is plain.
static INLINED bool buffer_lets_through(const Node *sw, const Port *from, unsigned kind, unsigned index,
                                        uint32_t size) {
    unsigned class = kind & KIND_CLASS;
    uint32_t held = from->queues[class].arrived.bytes;
    if (kind & KIND_LOSSLESS) return !from->pausing && pool_has_room(sw, held, sw->shares[class], size, sw->alpha);
    return !(sw->config.trimmed >> index & 1) && pool_has_room(sw, 0, sw->shares[index], size, sw->lossy_alpha);
}
