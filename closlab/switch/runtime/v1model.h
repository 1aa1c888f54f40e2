// The entry points of a compiled program. The generated C supplies the two stages.
#pragma once

#include "externs.h"

enum {
    FUEL = 1 << 20,  // the most turns that the loops of one stage may take for one packet
    MOST_RESUBMISSIONS = 256,
};

// What a cloned, resubmitted or recirculated packet brings to the parser.
typedef struct Carried {
    uint16_t kind;  // its instance_type
    uint16_t list;  // 1 + the id of the field list in `words`
    uint32_t port;
    const uint64_t *session;
    uint64_t words[CARRIED_WORDS];
} Carried;

APART void run_ingress(Switch *self, Packet *packet, uint32_t port, const Carried *carried);
APART Packet *egress(Pipeline *pipeline, Packet *packet, const Dequeue *dequeue);

INLINE int burn(uint32_t *fuel) { return *fuel && --*fuel; }

// This and `unstow` go by pieces of 8, 4, 2 and 1 bytes, each of which is one instruction. `size` is a constant.
INLINE void stow(uint8_t *at, uint32_t size, uint64_t word) {
#pragma GCC unroll 4
    for (uint32_t piece = 8; piece; piece /= 2) {
        uint32_t before = size & -2 * piece;
        if (size & piece) memcpy(at + before, &(uint64_t){word >> 8 * before}, piece);
    }
}

INLINE uint64_t unstow(const uint8_t *at, uint32_t size) {
    uint64_t word = 0;
#pragma GCC unroll 4
    for (uint32_t piece = 8; piece; piece /= 2) {
        if (!(size & piece)) continue;
        uint32_t before = size & -2 * piece;
        uint64_t part = 0;
        memcpy(&part, at + before, piece);
        word |= part << 8 * before;
    }
    return word;
}

COLD void recirculate(Chassis *chassis, Packet *packet, const Carried *carried) {
    packet = with_room(chassis, packet, packet->stored + (uint32_t)sizeof *carried);
    memcpy(tail_of(packet, sizeof *carried), carried, sizeof *carried);
    chassis->recirculate(chassis, packet);
}

static UNUSED void ingress(Pipeline *pipeline, Packet *packet, uint32_t port) {
    run_ingress((Switch *)pipeline, packet, port, NULL);
}

static void reenter(Pipeline *pipeline, Packet *packet) {
    Carried carried;
    memcpy(&carried, tail_of(packet, sizeof carried), sizeof carried);
    run_ingress((Switch *)pipeline, packet, carried.port, &carried);
}

#if HAS_USUAL
static void usual_ingress(Pipeline *pipeline, Packet *packet, uint32_t port);
static Packet *usual_egress(Pipeline *pipeline, Packet *packet, const Dequeue *dequeue);
static void warm(const Pipeline *pipeline);

EXPORT void switch_start(Switch *self) { self->pipeline = (Pipeline){usual_ingress, reenter, usual_egress, warm}; }
#else
EXPORT void switch_start(Switch *self) { self->pipeline = (Pipeline){ingress, reenter, egress, NULL}; }
#endif
