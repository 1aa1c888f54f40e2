// BMv2's queues, for a switch that stands in for it: each has a depth and a rate of its own, both in packets.
//
// A packet that its queue's rate holds back waits here, so the port's scheduler sees only those that may leave. It
// counts toward the queue's depth all the same. A fabric's switches have no such limits, and never come here.
#include "engine.h"

typedef struct QueueLimit {
    Timer release;
    Port *port;
    unsigned index;
    uint32_t packets;
    uint64_t interval_ps;  // between two packets; 0 for no limit
    uint64_t released_ps;  // when the last packet became free to leave
    Packet *first, *last;  // those held back
} QueueLimit;

struct QueueLimits {
    uint32_t priorities;
    QueueLimit queues[];  // CLASSES for each port
};

static QueueLimit *limit_of(const Port *port, unsigned index) {
    return &port->node->limits->queues[(port - port->node->ports) * CLASSES + index];
}

// Hands the port every packet whose time has come, and sets the timer for the next.
static void release_due(Engine *e, Timer *timer) {
    QueueLimit *limit = OWNER(QueueLimit, release, timer);
    Port *port = limit->port;
    Queue *queue = &port->queues[limit->index];
    for (Packet *packet; (packet = limit->first);) {
        uint64_t due_ps = limit->released_ps + limit->interval_ps;
        if (due_ps > e->status.now_ps) {
            timer_set(e, timer, due_ps);
            return;
        }
        limit->released_ps = e->status.now_ps;
        limit->first = packet->next;
        queue->packets--;
        uint32_t depth = packet->enq_depth;
        enqueue(e, port->node, port, limit->index, packet);
        if (queue->first && queue->last == packet) packet->enq_depth = depth;
    }
}

static void limited_enqueue(Chassis *chassis, Packet *packet, uint32_t number, uint32_t priority) {
    Node *sw = (Node *)chassis;
    Engine *e = sw->engine;
    if (priority >= sw->limits->priorities) {
        e->status.priority_drops++;
        packet_free(e, packet);
        return;
    }
    Port *port = port_numbered(sw, number);
    if (!port) {
        forward(sw, packet, number, priority);
        return;
    }
    QueueLimit *limit = limit_of(port, priority);
    Queue *queue = &port->queues[priority];
    if (queue->packets >= limit->packets) {
        queue->counters.buffer_drops++;
        packet_free(e, packet);
        return;
    }
    stamp(sw, packet);
    packet->enq_depth = MIN(queue->packets, DEEPEST);
    queue->packets++;
    packet->next = NULL;
    *(limit->first ? &limit->last->next : &limit->first) = packet;
    limit->last = packet;
    release_due(e, &limit->release);
}

static void limits_drop_all(Node *sw) {
    for (QueueLimit *limit = sw->limits->queues; limit < sw->limits->queues + sw->config.ports * CLASSES; limit++)
        for (Packet *packet; (packet = limit->first);) {
            limit->first = packet->next;
            limit->port->queues[limit->index].packets--;
            pipeline_resume(sw, packet);
            chassis_drop(&sw->chassis, packet);
        }
}

void switch_limit_queues(Engine *e, uint32_t node, uint32_t priorities, uint32_t packets) {
    Node *sw = &e->nodes[node];
    assert(priorities <= CLASSES && !sw->limits);
    sw->limits = arena_take(&e->arena, 1, sizeof *sw->limits + sw->config.ports * CLASSES * sizeof(QueueLimit));
    sw->limits->priorities = priorities;
    sw->chassis.enqueue = limited_enqueue;
    for (Port *port = sw->ports; port < sw->ports + sw->config.ports; port++)
        for (unsigned index = 0; index < CLASSES; index++) {
            QueueLimit *limit = limit_of(port, index);
            *limit = (QueueLimit){.port = port, .index = index, .packets = packets};
            timer_init(&limit->release, release_due);
        }
}

void queue_limit_depth(Engine *e, QueueName name, uint32_t packets) {
    limit_of(&e->ports[name.port], name.queue)->packets = packets;
}

void queue_limit_rate(Engine *e, QueueName name, uint64_t interval_ps) {
    QueueLimit *limit = limit_of(&e->ports[name.port], name.queue);
    limit->interval_ps = interval_ps;
    act_as(e, limit->port->node);
    release_due(e, &limit->release);
}
