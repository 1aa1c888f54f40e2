// v1model's externs and its replication engine.
#pragma once

#include "frames.h"

// Values of standard_metadata.instance_type.
enum { NORMAL = 0, INGRESS_CLONE = 1, EGRESS_CLONE = 2, RECIRCULATED = 4, REPLICATED = 5, RESUBMITTED = 6 };
enum { GREEN, YELLOW, RED };

INLINE uint64_t ticks(const Chassis *chassis, uint64_t time_ps) { return time_ps / chassis->tick_ps; }

INLINE void note_clock_read(Chassis *chassis) {
    if (unlikely(chassis->witness)) chassis->witness->reads_clock(chassis);
}

INLINE void note_register_write(Chassis *chassis, const void *cell, uint64_t before, uint64_t after) {
    if (unlikely(chassis->witness) && before != after) chassis->witness->changes_register(chassis, cell, before, after);
}

INLINE void count(Chassis *chassis, uint64_t *counter, uint64_t bytes) {
    if (unlikely(chassis->witness)) chassis->witness->counts(chassis, counter, bytes);
    counter[0]++;
    counter[1] += bytes;
}

// SplitMix64, reduced to [low, high].
INLINE uint64_t random_between(Switch *self, uint64_t low, uint64_t high) {
    if (unlikely(self->chassis->witness)) self->chassis->witness->draws_random(self->chassis);
    uint64_t z = self->random += 0x9e3779b97f4a7c15u, span = high - low + 1;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
    z = (z ^ z >> 27) * 0x94d049bb133111ebu;
    z ^= z >> 31;
    return span & (span - 1) ? low + z % span : low + (z & (span - 1));
}

typedef struct Bucket {
    uint64_t per_period, burst, tokens;
    uint64_t earned;  // since the meter was set: counting from one origin keeps rounding from adding up
} Bucket;

typedef struct Meter {
    uint64_t period_s;  // 0 until the meter is set; then 1, unless a rate is no whole number of tokens a second
    uint64_t origin_ps;
    Bucket peak, committed;
} Meter;

static UNUSED int take_tokens(Bucket *bucket, uint64_t elapsed_ps, uint64_t tokens) {
    __uint128_t total = (__uint128_t)elapsed_ps * bucket->per_period / 1000000000000u;
    uint64_t earned = total >> 62 ? (uint64_t)1 << 62 : (uint64_t)total;
    bucket->tokens = least(bucket->tokens + (earned - bucket->earned), bucket->burst);
    bucket->earned = earned;
    if (bucket->tokens < tokens) return 0;
    bucket->tokens -= tokens;
    return 1;
}

// The colour-blind two-rate three-colour marker of RFC 2698. targets/bmv2/wrapper/meters.py has the same arithmetic.
static UNUSED uint64_t execute_meter(Chassis *chassis, void *words, uint64_t tokens) {
    Meter *meter = words;
    if (!meter->period_s) return GREEN;
    note_clock_read(chassis);
    uint64_t elapsed_ps = *chassis->now_ps - meter->origin_ps;
    if (unlikely(meter->period_s > 1)) elapsed_ps /= meter->period_s;
    if (!take_tokens(&meter->peak, elapsed_ps, tokens)) return RED;
    return take_tokens(&meter->committed, elapsed_ps, tokens) ? GREEN : YELLOW;
}

// A group is its size and a pointer to its members' calls.
INLINE const uint64_t *choose_member(const uint64_t *group, uint64_t hash) {
    if (!group[0]) return group;  // which reads as NO_ACTION
    return pointer_in(pointer_in(group[1])[(uint32_t)hash % (uint32_t)group[0]]);
}

// A list of replicas is its length, and then words of `instance << 32 | port`.
// If egress reads the instance, the last two bytes of the tail hold it.
static UNUSED uint64_t replicate(Switch *self, Packet *packet, uint32_t tail, int has_instance,
                                 const uint64_t *replicas, uint32_t priority) {
    for (uint64_t i = 1; i <= replicas[0]; i++) {
        Packet *copy = duplicate(self->chassis, packet, tail);
        uint16_t instance = (uint16_t)(replicas[i] >> 32);
        if (has_instance) memcpy(tail_of(copy, sizeof instance), &instance, sizeof instance);
        self->chassis->enqueue(self->chassis, copy, (uint32_t)replicas[i], priority);
    }
    return replicas[0];
}

static UNUSED const uint64_t *find_group(const Switch *self, uint64_t group) {
    static const uint64_t nobody[1] = {0};
    const Entry *entry = find_exact(&self->groups, &group, 1);
    return entry ? entry->words + 1 : nobody;
}

// Queues a copy for each replica of a multicast group, and takes ownership of the packet.
COLD void multicast(Switch *self, Packet *packet, uint32_t tail, int has_instance, uint64_t group, uint32_t priority) {
    uint64_t copies = replicate(self, packet, tail, has_instance, find_group(self, group), priority);
    (copies ? self->chassis->release : self->chassis->drop)(self->chassis, packet);
}

// The words of a clone session. Its group and priority are UINT64_MAX if it has none.
enum { SESSION_GROUP = 1, SESSION_LENGTH, SESSION_PRIORITY, SESSION_REPLICAS };

COLD const uint64_t *find_session(const Switch *self, uint64_t session) {
    const Entry *entry = find_exact(&self->sessions, &session, 1);
    return entry ? entry->words : NULL;
}

// Sends a clone to the replicas of its session, and takes ownership of the packet.
COLD void mirror(Switch *self, Packet *packet, uint32_t tail, int has_instance, const uint64_t *session,
                 uint32_t priority) {
    if (session[SESSION_PRIORITY] != UINT64_MAX) priority = (uint32_t)session[SESSION_PRIORITY];
    replicate(self, packet, tail, has_instance, find_group(self, session[SESSION_GROUP]), priority);
    replicate(self, packet, tail, has_instance, session + SESSION_REPLICAS, priority);
    self->chassis->release(self->chassis, packet);
}
