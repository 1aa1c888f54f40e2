// Held queues, in which a program can have frames wait for one that they have overtaken (p4src/conweave_order.p4).
//
// A frame that leaves by the holding port has an order in its first six bytes: a queue's number (16 bits), whether the
// frame joins that queue or overtakes it (1 bit), and the ticks after which the queue is released (31 bits). A frame
// that overtakes or is released enters ingress again, by its arrival port. While it is held, it takes buffer as it
// would in any other queue.
#include "engine.h"

enum { AT_HELD_QUEUE = 0, AT_HOLDING_ORDER = 2, HOLDING_ORDER_END = 6 };

typedef struct HeldQueue {
    Queue queue;
    Timer release;
    Node *sw;
} HeldQueue;

static Packet *held_pop(Engine *e, HeldQueue *held) {
    Packet *packet = held->queue.first;
    held->queue.first = packet->next;
    buffer_release(e, held->sw, &held->queue, packet->kind & KIND_CLASS, packet);
    return packet;
}

static COLD void come_back(Engine *e, Packet *packet) { switch_ingress(e, &e->ports[packet->port], packet, 0); }

static void held_release(Engine *e, Timer *timer) {
    HeldQueue *held = OWNER(HeldQueue, release, timer);
    timer_stop(timer);
    while (held->queue.first) come_back(e, held_pop(e, held));
}

static void held_push(Engine *e, HeldQueue *held, Packet *packet) {
    Queue *queue = &held->queue;
    unsigned class = packet->kind & KIND_CLASS;
    if (!buffer_admit(e, held->sw, queue, class, packet)) {
        e->ports[packet->port].queues[class].counters.buffer_drops++;
        packet_free(e, packet);
        return;
    }
    packet->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = packet;
    queue->last = packet;
}

// Takes a frame that has just passed egress, with the `kind` that it arrived with. A lossless frame must stay charged
// to its arrival port, which would otherwise have no room for a whole queue that is released at once.
static void holding_take(Engine *e, Node *sw, Packet *packet, unsigned kind) {
    if (packet->stored < HOLDING_ORDER_END) {
        chassis_drop(&sw->chassis, packet);
        return;
    }
    packet->port = sw->arrival_port;
    packet->kind = (uint8_t)kind;
    HeldQueue *held = map_record(&sw->held_queues, get16(packet->bytes + AT_HELD_QUEUE), sizeof *held);
    if (!held->sw) {
        held->sw = sw;
        timer_init(&held->release, held_release);
    }
    uint32_t order = get32(packet->bytes + AT_HOLDING_ORDER);
    uint64_t wait_ps = (order & INT32_MAX) * sw->config.tick_ps;
    bool joins = order >> 31 && (wait_ps || held->queue.first);
    if (joins) held_push(e, held, packet);
    else come_back(e, packet);
    if (!wait_ps) held_release(e, &held->release);
    else if (held->queue.first) timer_set(e, &held->release, e->status.now_ps + wait_ps);
}

static void holding_drop_all(Engine *e, Node *sw) {
    for (uint64_t at = 0; sw->held_queues.pairs && at <= sw->held_queues.mask; at++) {
        HeldQueue *held = sw->held_queues.pairs[at].value;
        while (held && held->queue.first) {
            Packet *packet = held_pop(e, held);
            pipeline_resume(sw, packet);
            chassis_drop(&sw->chassis, packet);
        }
    }
}
