// BMv2's hash algorithms. The `_word` and `_byte` steps serve inputs whose layout is known at compile time.
#pragma once

#include "bits.h"

typedef uint64_t Hash(const uint8_t *data, uint32_t size);

// slices[n][b] is the remainder of byte b followed by n zero bytes, for a CRC that shifts right.
typedef uint32_t Slices[4][256];
static UNUSED Slices crc16_slices, crc32_slices;

COLD void fill_slices(Slices slices, uint32_t polynomial) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 32; bit++) {
            crc = crc & 1 ? crc >> 1 ^ polynomial : crc >> 1;
            if (bit % 8 == 7) slices[bit / 8][byte] = crc;
        }
    }
}

INLINE uint32_t crc_byte(Slices slices, uint32_t crc, uint64_t byte) {
    return slices[0][(crc ^ byte) & 255] ^ crc >> 8;
}

INLINE uint32_t crc_word(Slices slices, uint32_t crc, uint64_t word) {
    crc ^= __builtin_bswap32((uint32_t)word);
    return slices[3][crc & 255] ^ slices[2][crc >> 8 & 255] ^ slices[1][crc >> 16 & 255] ^ slices[0][crc >> 24];
}

static UNUSED uint32_t crc_of(Slices slices, uint32_t crc, const uint8_t *data, uint32_t size) {
    for (; size >= 4; data += 4, size -= 4) crc = crc_word(slices, crc, get32(data));
    while (size--) crc = crc_byte(slices, crc, *data++);
    return crc;
}

static UNUSED uint64_t hash_crc16(const uint8_t *data, uint32_t size) { return crc_of(crc16_slices, 0, data, size); }

static UNUSED uint64_t hash_crc32(const uint8_t *data, uint32_t size) { return ~crc_of(crc32_slices, ~0u, data, size); }

static UNUSED uint64_t crc_shifting_left(const uint8_t *data, uint32_t size, int width, uint32_t polynomial,
                                         uint32_t crc) {
    while (size--) {
        crc ^= (uint32_t)*data++ << (width - 8);
        for (int bit = 0; bit < 8; bit++) crc = crc >> (width - 1) & 1 ? crc << 1 ^ polynomial : crc << 1;
    }
    return crc & ((1u << width) - 1);
}

static UNUSED uint64_t hash_crc8(const uint8_t *data, uint32_t size) { return crc_shifting_left(data, size, 8, 7, 0); }

static UNUSED uint64_t hash_ccitt(const uint8_t *data, uint32_t size) {
    return crc_shifting_left(data, size, 16, 0x1021, 0xffff);
}

// The parameters of a crc16_custom or a crc32_custom. The width is 0 until the control plane has set them.
typedef struct Crc {
    uint64_t width, polynomial, initial, final_xor, reflects_input, reflects_result;
} Crc;

INLINE uint64_t reflect(uint64_t value, uint64_t width) {
    uint64_t reflected = 0;
    for (; width--; value >>= 1) reflected = reflected << 1 | (value & 1);
    return reflected;
}

static UNUSED uint64_t custom_crc(const void *words, const uint8_t *data, uint32_t size) {
    const Crc *crc = words;
    uint64_t remainder = crc->initial;
    for (; size--; data++) {
        remainder ^= (crc->reflects_input ? reflect(*data, 8) : *data) << (crc->width - 8);
        for (int bit = 0; bit < 8; bit++)
            remainder = remainder << 1 ^ (crc->polynomial & -(remainder >> (crc->width - 1) & 1));
    }
    remainder &= ((uint64_t)1 << crc->width) - 1;
    return (crc->reflects_result ? reflect(remainder, crc->width) : remainder) ^ crc->final_xor;
}

static UNUSED uint64_t hash_crc64(const uint8_t *data, uint32_t size) {
    uint64_t crc = 0;
    while (size--) {
        crc ^= *data++;
        for (int bit = 0; bit < 8; bit++) crc = crc & 1 ? crc >> 1 ^ 0xd800000000000000u : crc >> 1;
    }
    return crc;
}

// The Internet checksum (RFC 1071), from a sum of 32-bit words that is below 2^48.
INLINE uint64_t fold_checksum(uint64_t sum) {
    uint32_t low = (uint32_t)sum, folded = low + (uint32_t)(sum >> 32);
    folded += folded < low;
    return (uint32_t) ~(folded + (folded << 16 | folded >> 16)) >> 16;
}

// The last word of an input is padded with zeros.
INLINE uint64_t padded_word(const uint8_t *data, uint32_t size) {
    uint8_t word[4] = {0};
    memcpy(word, data, size);
    return get32(word);
}

static UNUSED uint64_t hash_csum16(const uint8_t *data, uint32_t size) {
    uint64_t sum = 0;
    for (; size >= 4; data += 4, size -= 4) sum += get32(data);
    return fold_checksum(sum + padded_word(data, size));
}

static UNUSED uint64_t hash_xor32(const uint8_t *data, uint32_t size) {
    uint64_t sum = 0;
    for (; size >= 4; data += 4, size -= 4) sum ^= get32(data);
    return sum ^ padded_word(data, size);
}

static UNUSED uint64_t hash_xor16(const uint8_t *data, uint32_t size) {
    uint64_t sum = hash_xor32(data, size);
    return (sum ^ sum >> 16) & 0xffff;
}

static UNUSED uint64_t hash_identity(const uint8_t *data, uint32_t size) {
    uint64_t value = 0;
    for (uint32_t i = 0; i < size && i < 8; i++) value = value << 8 | data[i];
    return value;
}

// FNV-1 with a final mix. BMv2 reads the bytes as `char`, which is signed on x86.
static UNUSED uint64_t hash_fnv(const uint8_t *data, uint32_t size) {
    uint32_t hash = 2166136261u;
    while (size--) hash = (hash ^ (uint32_t)(int8_t)*data++) * 16777619u;
    hash += hash << 13;
    hash ^= hash >> 7;
    hash += hash << 3;
    hash ^= hash >> 17;
    return hash + (hash << 5);
}

static const uint64_t XXH_PRIMES[5] UNUSED = {0x9e3779b185ebca87u, 0xc2b2ae3d27d4eb4fu, 0x165667b19e3779f9u,
                                              0x85ebca77c2b2ae63u, 0x27d4eb2f165667c5u};

INLINE uint64_t rotate(uint64_t word, int by) { return word << by | word >> (64 - by); }

INLINE uint64_t xxh_round(uint64_t lane, uint64_t input) {
    return rotate(lane + input * XXH_PRIMES[1], 31) * XXH_PRIMES[0];
}

// XXH64 with seed 0.
static UNUSED uint64_t hash_xxh64(const uint8_t *data, uint32_t size) {
    const uint64_t *prime = XXH_PRIMES;
    uint64_t hash = prime[4];
    uint32_t left = size;
    if (left >= 32) {
        uint64_t lanes[4] = {prime[0] + prime[1], prime[1], 0, -prime[0]};
        for (; left >= 32; left -= 32)
            for (int i = 0; i < 4; i++, data += 8) lanes[i] = xxh_round(lanes[i], __builtin_bswap64(get64(data)));
        hash = rotate(lanes[0], 1) + rotate(lanes[1], 7) + rotate(lanes[2], 12) + rotate(lanes[3], 18);
        for (int i = 0; i < 4; i++) hash = (hash ^ xxh_round(0, lanes[i])) * prime[0] + prime[3];
    }
    hash += size;
    for (; left >= 8; left -= 8, data += 8)
        hash = rotate(hash ^ xxh_round(0, __builtin_bswap64(get64(data))), 27) * prime[0] + prime[3];
    for (; left >= 4; left -= 4, data += 4)
        hash = rotate(hash ^ __builtin_bswap32((uint32_t)get32(data)) * prime[0], 23) * prime[1] + prime[2];
    while (left--) hash = rotate(hash ^ *data++ * prime[4], 11) * prime[0];
    hash = (hash ^ hash >> 33) * prime[1];
    hash = (hash ^ hash >> 29) * prime[2];
    return hash ^ hash >> 32;
}

// Appends a value to an input, and returns the input's new length in bits.
COLD uint32_t append_word(uint8_t *input, uint32_t bits, uint64_t value, uint32_t width) {
    uint8_t bytes[8];
    put64(bytes, value);
    copy_bits(input, bits, bytes, 64 - width, width);
    return bits + width;
}
