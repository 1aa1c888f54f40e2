// Packet buffers: a free list for each power-of-two size.
#include "engine.h"

enum { SLAB_BYTES = 1 << 18 };

// AddressSanitizer sees only slabs, so it is told which packets are free, and each gets a gap behind it.
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { PACKET_SPACING = 2 };
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
enum { PACKET_SPACING = 1 };
#endif

static COLD Packet *refill(Engine *e, unsigned pool) {
    if (e->team && depot_take(e, pool)) return e->spare[pool];
    size_t size = (size_t)PACKET_SMALLEST * PACKET_SPACING << pool;
    char *slab = arena_take(&e->arena, 1, SLAB_BYTES);
    for (size_t offset = SLAB_BYTES; offset;) {
        Packet *packet = (Packet *)(slab + (offset -= size));
        packet->pool = (uint8_t)pool;
        packet->next = e->spare[pool];
        e->spare[pool] = packet;
        e->spare_count[pool]++;
    }
    ASAN_POISON_MEMORY_REGION(slab, SLAB_BYTES);
    return e->spare[pool];
}

static inline Packet *packet_new(Engine *e, uint32_t capacity) {
    unsigned pool = 0;
    while (((size_t)PACKET_SMALLEST << pool) - sizeof(Packet) < capacity) pool++;
    assert(pool < PACKET_POOLS);
    Packet *packet = e->spare[pool] ? e->spare[pool] : refill(e, pool);
    ASAN_UNPOISON_MEMORY_REGION(packet, (size_t)PACKET_SMALLEST << pool);
    e->spare[pool] = packet->next;
    e->spare_count[pool]--;
    e->status.live_packets++;
    packet->train = packet->kind = 0;
    return packet;
}

static inline void packet_free(Engine *e, Packet *packet) {
    packet->next = e->spare[packet->pool];
    e->spare[packet->pool] = packet;
    e->spare_count[packet->pool]++;
    ASAN_POISON_MEMORY_REGION(packet, (size_t)PACKET_SMALLEST << packet->pool);
    e->status.live_packets--;
}

static Packet *packet_copy_of(Engine *e, const uint8_t *frame, uint32_t length) {
    assert(length <= PACKET_LONGEST);
    Packet *packet = packet_new(e, length);
    packet->length = packet->stored = (uint16_t)length;
    memcpy(packet->bytes, frame, length);
    return packet;
}

static Packet *packet_grow(Engine *e, Packet *old, uint32_t capacity) {
    if (capacity <= packet_capacity(old)) return old;
    Packet *packet = packet_new(e, capacity);
    uint8_t pool = packet->pool;
    memcpy(packet, old, (size_t)PACKET_SMALLEST << old->pool);
    packet->pool = pool;
    packet_free(e, old);
    return packet;
}

// Writes out the implied zeros, so that `bytes` holds the whole frame. Only the wall clock needs that.
__attribute__((unused)) static Packet *packet_whole(Engine *e, Packet *packet) {
    packet = packet_grow(e, packet, packet->length);
    memset(packet->bytes + packet->stored, 0, (size_t)(packet->length - packet->stored));
    packet->stored = packet->length;
    return packet;
}

// The low bits of `train` count the packets that follow the frame's own. Each of the others says that one is marked.
enum { TRAIN_COUNT_BITS = 4, LONGEST_TRAIN = 16 - TRAIN_COUNT_BITS };

static inline unsigned train_packets(const Packet *packet) { return packet->train % (1u << TRAIN_COUNT_BITS) + 1; }

static inline uint32_t wire_bytes(const Packet *packet) { return MAX(packet->length, SHORTEST_FRAME) + WIRE_OVERHEAD; }
