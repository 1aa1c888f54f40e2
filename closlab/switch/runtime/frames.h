// Headers as views of a frame, and the rebuilding of a frame whose headers have moved.
#pragma once

#include "hashes.h"

// A header's bytes are in the frame if it was extracted from there, and otherwise on the stack.
typedef struct Header {
    uint8_t *at;
    uint32_t valid;
    uint32_t extra;  // the bytes in its varbit field
} Header;

enum { SMALLEST_BUFFER = PACKET_SMALLEST - sizeof(Packet), SECOND_BUFFER = SMALLEST_BUFFER + PACKET_SMALLEST };

// The last `size` bytes of a packet's buffer, where a pipeline leaves what its next stage needs.
INLINE uint8_t *tail_of(Packet *packet, uint32_t size) { return packet->bytes + packet_capacity(packet) - size; }

INLINE Packet *with_room(Chassis *chassis, Packet *packet, uint32_t size) {
    return unlikely(size > packet_capacity(packet)) ? chassis->grow(chassis, packet, size) : packet;
}

// Writes out bytes `from` to `to` of a frame, the implied zeros included.
static UNUSED void read_frame(uint8_t *out, const Packet *packet, uint32_t from, uint32_t to) {
    uint32_t stored = packet->stored > from ? (uint32_t)least(packet->stored, to) - from : 0;
    if (stored) memcpy(out, packet->bytes + from, stored);
    memset(out + stored, 0, to - from - stored);
}

// Lets a parser go on past the stored bytes, in a buffer of its own.
COLD uint8_t *parse_elsewhere(uint8_t *buffer, const Packet *packet, uint32_t from, uint32_t to) {
    read_frame(buffer + from, packet, from, to);
    return buffer;
}

// Keeps the bytes that ingress may change in place, for a clone or a resubmission.
INLINE void save_original(uint8_t *original, uint32_t size, const Packet *packet) {
    // Any buffer has this many bytes, and a copy of a constant size takes a few instructions.
    if (size <= SMALLEST_BUFFER || packet->stored <= SMALLEST_BUFFER)
        memcpy(original, packet->bytes, least(size, SMALLEST_BUFFER));
    else memcpy(original, packet->bytes, least(size, packet->stored));
}

// The same for a frame that stores at most SECOND_BUFFER bytes, in copies of constant sizes.
INLINE void save_small(uint8_t *original, const Packet *packet) {
    memcpy(original, packet->bytes, SMALLEST_BUFFER);
    if (packet->stored > SMALLEST_BUFFER)
        memcpy(original + SMALLEST_BUFFER, packet->bytes + SMALLEST_BUFFER, SECOND_BUFFER - SMALLEST_BUFFER);
}

COLD void restore_original(Packet *packet, const uint8_t *original, uint32_t size) {
    memcpy(packet->bytes, original, least(size, packet->stored));
}

// A copy of the frame and of the buffer's last `tail` bytes.
static UNUSED Packet *duplicate(Chassis *chassis, Packet *packet, uint32_t tail) {
    Packet *copy = chassis->allocate(chassis, packet->stored + tail);
    copy->length = packet->length;
    copy->stored = packet->stored;
    memcpy(copy->bytes, packet->bytes, packet->stored);
    memcpy(tail_of(copy, tail), tail_of(packet, tail), tail);
    return copy;
}

// Replaces the bytes before `payload` with `head`. A frame that grows too long is dropped, giving NULL.
static UNUSED __attribute__((noinline)) Packet *rebuild(Chassis *chassis, Packet *packet, const uint8_t *head,
                                                        uint32_t size, uint32_t payload) {
    uint32_t kept = packet->stored > payload ? packet->stored - payload : 0;
    uint32_t length = size + packet->length - payload;
    if (length > PACKET_LONGEST) {
        chassis->drop(chassis, packet);
        return NULL;
    }
    packet = with_room(chassis, packet, size + kept);
    if (kept && size != payload) memmove(packet->bytes + size, packet->bytes + payload, kept);
    memcpy(packet->bytes, head, size);
    packet->length = (uint16_t)length;
    packet->stored = (uint16_t)(size + kept);
    return packet;
}

INLINE void truncate_frame(Packet *packet, uint64_t length) {
    if (!unlikely(length < packet->length)) return;
    packet->length = (uint16_t)length;
    packet->stored = (uint16_t)least(packet->stored, length);
}

// Moves a stack's elements, of `members` headers each, `count` places towards its end or its start.
// As in BMv2, the vacated elements are invalid but hold the values of those that fell off.
static UNUSED void shift_stack(Header *stack, uint32_t depth, uint32_t members, uint64_t count, int is_push) {
    uint32_t size = depth * members, by = (uint32_t)least(count, depth) * members;
    for (uint32_t i = 0; i < size; i++) {
        Header *to = &stack[is_push ? size - 1 - i : i];
        if (i + by < size) {
            Header *from = is_push ? to - by : to + by, moved = *from;
            *from = *to;
            *to = moved;
        } else {
            to->valid = 0;
        }
    }
}

// Fills `out` with a header whose varbit, at bit `offset`, is replaced; `size` is that of its fixed fields.
COLD void splice_varbit(uint8_t *out, Header old, uint32_t size, uint32_t offset, const uint8_t *from,
                        uint32_t from_bit, uint32_t extra) {
    copy_bits(out, 0, old.at, 0, offset);
    copy_bits(out, offset, from, from_bit, 8 * extra);
    copy_bits(out, offset + 8 * extra, old.at, offset + 8 * old.extra, 8 * size - offset);
}

// Puts a hash's input and at most `most` bytes of the payload side by side, and returns their size.
INLINE uint32_t join_payload(uint8_t *whole, const uint8_t *input, uint32_t size, const Packet *packet,
                             uint32_t payload, uint64_t most) {
    uint32_t more = (uint32_t)least(packet->length - payload, most);
    memcpy(whole, input, size);
    read_frame(whole + size, packet, payload, payload + more);
    return size + more;
}

// Hashes an input, of at most PACKET_LONGEST bytes, followed by at most `most` bytes of payload.
static UNUSED __attribute__((noinline)) uint64_t hash_with_payload(Hash *hash, const uint8_t *input, uint32_t size,
                                                                   const Packet *packet, uint32_t payload,
                                                                   uint64_t most) {
    uint8_t whole[2 * PACKET_LONGEST];
    return hash(whole, join_payload(whole, input, size, packet, payload, most));
}

COLD uint64_t crc_with_payload(const void *crc, const uint8_t *input, uint32_t size, const Packet *packet,
                               uint32_t payload, uint64_t most) {
    uint8_t whole[2 * PACKET_LONGEST];
    return custom_crc(crc, whole, join_payload(whole, input, size, packet, payload, most));
}
