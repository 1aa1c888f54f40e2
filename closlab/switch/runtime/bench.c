// A chassis with no queues or links: it runs a frame, and all that the frame causes, in arrival order.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "state.h"

enum { QUEUED, RECIRCULATING, SENT, NOTIFICATION };  // a packet's `kind`
enum { PRIORITIES = 8 };

typedef struct List {
    Packet *first, *last;
} List;

typedef struct Settings {
    uint64_t now_ps, queued_ps, drops;
    uint32_t enq_depth, deq_depth;
    uint32_t priorities;  // a packet with a higher one is dropped
} Settings;

typedef struct Bench {
    Chassis chassis;
    Settings settings;
    List waiting, finished;
} Bench;

static void push(List *list, Packet *packet, uint8_t kind) {
    packet->next = NULL;
    packet->kind = kind;
    if (list->first) list->last->next = packet;
    else list->first = packet;
    list->last = packet;
}

static Packet *pop(List *list) {
    Packet *packet = list->first;
    if (packet) list->first = packet->next;
    return packet;
}

static void *enough(void *memory) {
    if (memory) return memory;
    fputs("closlab: the switch ran out of memory\n", stderr);
    _Exit(1);
}

static void *zeroed(size_t bytes) { return enough(calloc(1, bytes)); }

// Buffers start dirty, as an engine's recycled ones do.
static Packet *allocate(UNUSED Chassis *chassis, uint32_t capacity) {
    uint8_t pool = 0;
    while (((size_t)PACKET_SMALLEST << pool) - sizeof(Packet) < capacity) pool++;
    Packet *packet = enough(malloc((size_t)PACKET_SMALLEST << pool));
    memset(packet, 0, sizeof *packet);
    packet->pool = pool;
    memset(packet->bytes, 0xa5, packet_capacity(packet));
    return packet;
}

static Packet *grow(Chassis *chassis, Packet *old, uint32_t capacity) {
    Packet *packet = allocate(chassis, capacity);
    uint8_t pool = packet->pool;
    memcpy(packet, old, sizeof *old + packet_capacity(old));
    packet->pool = pool;
    free(old);
    return packet;
}

static void release(UNUSED Chassis *chassis, Packet *packet) { free(packet); }

static void drop(Chassis *chassis, Packet *packet) {
    ((Bench *)chassis)->settings.drops++;
    free(packet);
}

static void enqueue(Chassis *chassis, Packet *packet, uint32_t port, uint32_t priority) {
    if (priority >= ((Bench *)chassis)->settings.priorities) {
        drop(chassis, packet);
        return;
    }
    packet->port = port;
    packet->enq_depth = priority;  // there are no queues here, so the field is free
    packet->time_ps = *chassis->now_ps;
    push(&((Bench *)chassis)->waiting, packet, QUEUED);
}

static void recirculate(Chassis *chassis, Packet *packet) { push(&((Bench *)chassis)->waiting, packet, RECIRCULATING); }

static void notify(Chassis *chassis, const uint8_t *message, uint32_t size) {
    Packet *packet = allocate(chassis, size);
    memcpy(packet->bytes, message, size);
    packet->length = packet->stored = (uint16_t)size;
    push(&((Bench *)chassis)->finished, packet, NOTIFICATION);
}

EXPORT Bench *bench_new(uint64_t tick_ps) {
    Bench *bench = enough(calloc(1, sizeof *bench));
    bench->chassis = (Chassis){
        &bench->settings.now_ps, tick_ps, allocate, grow, enqueue, recirculate, drop, release, notify, zeroed, NULL};
    bench->settings.priorities = PRIORITIES;
    return bench;
}

EXPORT Settings *bench_settings(Bench *bench) { return &bench->settings; }

// Returns whether everything ended within `passes` through the pipeline. If not, it is all thrown away.
EXPORT int bench_send(Bench *bench, Pipeline *pipeline, uint32_t port, const uint8_t *frame, uint16_t stored,
                      uint16_t length, uint32_t passes) {
    Settings *settings = &bench->settings;
    Packet *packet = allocate(&bench->chassis, stored);
    memcpy(packet->bytes, frame, stored);
    packet->stored = stored;
    packet->length = length;
    pipeline->ingress(pipeline, packet, port);
    settings->now_ps += settings->queued_ps;
    for (; passes && (packet = pop(&bench->waiting)); passes--) {
        if (packet->kind == RECIRCULATING) {
            pipeline->reenter(pipeline, packet);
            continue;
        }
        Dequeue dequeue = {packet->time_ps, packet->port, packet->enq_depth, settings->enq_depth, settings->deq_depth};
        if (!(packet = pipeline->egress(pipeline, packet, &dequeue))) continue;
        packet->port = dequeue.port;  // egress may have returned a new packet
        packet->enq_depth = dequeue.priority;
        push(&bench->finished, packet, SENT);
    }
    if (!bench->waiting.first) return 1;
    while ((packet = pop(&bench->waiting)) || (packet = pop(&bench->finished))) free(packet);
    return 0;
}

typedef struct Output {
    uint32_t is_notification, port, priority, length;
    uint8_t bytes[65535];
} Output;

// Fills in the next frame or notification, if there is one.
EXPORT int bench_take(Bench *bench, Output *output) {
    Packet *packet = pop(&bench->finished);
    if (!packet) return 0;
    output->is_notification = packet->kind == NOTIFICATION;
    output->port = packet->port;
    output->priority = packet->enq_depth;
    output->length = packet->length;
    memset(output->bytes, 0, packet->length);
    memcpy(output->bytes, packet->bytes, packet->stored);
    free(packet);
    return 1;
}

EXPORT void bench_free(Bench *bench) {
    for (Packet *packet; (packet = pop(&bench->finished));) free(packet);
    free(bench);
}
