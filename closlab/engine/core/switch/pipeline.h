// The seam between the engine and a compiled P4 program.
//
// The engine owns time, buffers and queues; it hands each arriving frame to a Pipeline's ingress, and each
// dequeued one to its egress. The Pipeline owns the whole v1model architecture (replication included), and
// reaches the engine through its Chassis. Both are called from one thread at a time.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { PACKET_SMALLEST = 128, PACKET_POOLS = 11, PACKET_LONGEST = 65535 };

// A frame without its FCS. Only the first `stored` of its `length` bytes are in `bytes`; the rest are
// zeros. From ingress to egress, all the bytes of the buffer and `stored` are the pipeline's: it keeps
// there whatever its egress needs. While a packet is queued, `length` is what the buffer is charged for.
typedef struct Packet {
    union {  // this field and the next five are the engine's
        struct Packet *next;
        const void *hint;
    };
    uint64_t time_ps;
    uint32_t port;
    uint32_t enq_depth;
    uint16_t train;  // 0 unless it stands for several packets (fast_forward/trains.c)
    uint8_t kind;
    uint8_t pool;  // the packet and its buffer take PACKET_SMALLEST << pool bytes
    uint16_t length;
    uint16_t stored;
    uint8_t bytes[];
} Packet;

static inline uint32_t packet_capacity(const Packet *packet) {
    return ((uint32_t)PACKET_SMALLEST << packet->pool) - (uint32_t)sizeof(Packet);
}

typedef struct Chassis Chassis;

// Is told of whatever a program does that outlasts the packet, or that depends on more than the packet and the state.
typedef struct Witness {
    void (*reads_clock)(Chassis *);
    void (*changes_register)(Chassis *, const void *cell, uint64_t before, uint64_t after);
    void (*counts)(Chassis *, uint64_t *counter, uint64_t bytes);  // the counter is its packets, and then its bytes
    void (*draws_random)(Chassis *);
} Witness;

struct Chassis {
    const uint64_t *now_ps;
    uint64_t tick_ps;  // the unit of v1model's timestamps

    // An empty packet with at least this capacity, which must not exceed the largest pool's.
    Packet *(*allocate)(Chassis *, uint32_t capacity);
    // Replaces a packet with a roomier one; the old buffer's bytes, all of them, are at its start.
    Packet *(*grow)(Chassis *, Packet *, uint32_t capacity);

    // Each of the next four takes the packet.
    void (*enqueue)(Chassis *, Packet *, uint32_t port, uint32_t priority);  // from ingress or egress
    void (*recirculate)(Chassis *, Packet *);  // comes back later, untouched, through `reenter`
    void (*drop)(Chassis *, Packet *);         // the program dropped it: counted
    void (*release)(Chassis *, Packet *);      // it is no longer needed: not counted

    // Copies a message, such as a digest, for the switch's Python side.
    void (*notify)(Chassis *, const uint8_t *message, uint32_t size);
    // Zeroed memory for the pipeline's state, which its owner gives to `free`. If there is none, this doesn't return.
    void *(*zeroed)(size_t bytes);

    const Witness *witness;  // NULL unless the engine may skip packets
};

// What the queue knew of a packet. Depths are in the chassis's unit and fit 19 bits.
typedef struct Dequeue {
    uint64_t enq_time_ps;
    uint32_t port;
    uint32_t priority;
    uint32_t enq_depth;  // of its queue, before it joined
    uint32_t deq_depth;  // of its queue, after it left
} Dequeue;

typedef struct Pipeline Pipeline;
struct Pipeline {
    void (*ingress)(Pipeline *, Packet *, uint32_t port);
    void (*reenter)(Pipeline *, Packet *);
    // The deparsed frame to send, or NULL if the packet was dropped or recirculated.
    Packet *(*egress)(Pipeline *, Packet *, const Dequeue *);
    // Reads the entries of its small tables, to bring them into the cache. It may be NULL.
    void (*warm)(const Pipeline *);
};
