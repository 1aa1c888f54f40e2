// The event queue. A slot is filled unsorted and is sorted once, when its time comes.
#include "engine.h"

static COLD void due_grow(Calendar *c, size_t count) {
    size_t next = (size_t)(c->next - c->due), end = (size_t)(c->end - c->due);
    c->due_capacity = (uint32_t)count * 2 + 64;
    c->due = resized(c->due, c->due_capacity + LOOK_AHEAD, sizeof *c->due);
    c->scratch = resized(c->scratch, c->due_capacity, sizeof *c->scratch);
    c->next = c->due + next;
    c->end = c->due + end;
}

static inline void due_reserve(Calendar *c, size_t count) {
    if (count >= c->due_capacity) due_grow(c, count);
}

// Dummies follow the last event, so that the next few events and their subjects can always be read.
static inline void mark_end(Calendar *c) {
#pragma GCC unroll 16
    for (size_t i = 0; i <= LOOK_AHEAD; i++) c->end[i] = (Event){.rank = UINT64_MAX, .what = (uintptr_t)c};
}

static void calendar_init(Calendar *c, Arena *arena, uint32_t shift, uint32_t bits) {
    assert(shift <= 32);
    uint64_t slots = (uint64_t)1 << (bits < 6 ? 6 : bits);
    *c = (Calendar){.shift = shift, .mask = slots - 1, .far_slot = NEVER, .arena = arena};
    c->wheel = arena_take(arena, slots, sizeof *c->wheel);
    c->occupied = arena_take(arena, slots / 64, sizeof *c->occupied);
    c->occupied_words = arena_take(arena, slots / 4096 + 1, sizeof *c->occupied_words);
    c->far = arena_take(arena, 1, sizeof *c->far);
    due_grow(c, 0);
    mark_end(c);
}

static inline Chunk *chunk_before(Event *end) {
    return end ? (Chunk *)(((uintptr_t)end - 1) & -(uintptr_t)CHUNK_BYTES) : NULL;
}

static void calendar_free(Calendar *c) {
    free(c->due);
    free(c->scratch);
}

static inline void insert_sorted(const Event *first, Event *at, Event event) {
    for (; at > first && at[-1].rank > event.rank; at--) at[0] = at[-1];
    *at = event;
}

// An event for the current slot makes room at whichever end of the waiting ones is nearer.
static APART void push_off_wheel(Calendar *c, uint64_t slot, Event event) {
    if (UNLIKELY(slot > c->slot)) {
        far_push(c, slot, event);
    } else if (event.rank < c->next[(c->end - c->next) / 2].rank && LIKELY(c->next != c->due)) {
        Event *at = --c->next;
        for (; at[1].rank <= event.rank; at++) at[0] = at[1];
        *at = event;
    } else {
        due_reserve(c, (size_t)(c->end - c->due) + 1);
        c->end[LOOK_AHEAD + 1] = *c->end;  // one more dummy
        insert_sorted(c->next, c->end++, event);
    }
}

static APART Event *add_chunk(Calendar *c, uint64_t slot, Chunk *full) {
    Chunk *fresh = c->spare ? c->spare : arena_take(c->arena, 1, sizeof *fresh);
    c->spare = fresh->older;
    c->occupied_slots += !full;
    c->occupied[slot / 64] |= (uint64_t)1 << slot % 64;
    c->occupied_words[slot / 4096] |= (uint64_t)1 << slot / 64 % 64;
    fresh->older = full;
    fresh->older_events = full ? full->older_events + CHUNK_EVENTS : 0;
    return fresh->events;
}

static inline void calendar_push(Calendar *c, uint64_t time_ps, uint32_t origin, uintptr_t what) {
    uint64_t slot = time_ps >> c->shift;
    Event event = {.rank = time_ps << 32 | origin, .what = what};
    if (slot - c->slot - 1 >= c->mask) {
        push_off_wheel(c, slot, event);
        return;
    }
    slot &= c->mask;
    Event *end = c->wheel[slot];
    if (UNLIKELY(!((uintptr_t)end % CHUNK_BYTES))) end = add_chunk(c, slot, chunk_before(end));
    *end = event;
    c->wheel[slot] = end + 1;
}

// A stable merge sort, which costs little on the few sorted runs that a slot consists of.
static void sort_events(Event *events, uint32_t count, Event *scratch) {
    if (count <= 24) {
        for (uint32_t i = 1; i < count; i++) insert_sorted(events, events + i, events[i]);
        return;
    }
    uint32_t half = count / 2;
    sort_events(events, half, scratch);
    sort_events(events + half, count - half, scratch);
    if (events[half - 1].rank <= events[half].rank) return;
    memcpy(scratch, events, half * sizeof *events);
    for (uint32_t left = 0, right = half, out = 0; left < half;)
        events[out++] = right < count && events[right].rank < scratch[left].rank ? events[right++] : scratch[left++];
}

// A counting sort by the slot's 128 parts leaves few comparisons to be mispredicted.
static inline void sort_slot(Calendar *c, const Event *from, size_t count) {
    enum { PART_BITS = 7, PARTS = 1 << PART_BITS };
    Event *to = c->due;
    if (count <= 4 || count > 255) {
        for (size_t i = 0; i < count; i++) to[i] = from[i];
        sort_events(to, (uint32_t)count, c->scratch);
        return;
    }
    unsigned shift = c->shift > PART_BITS ? c->shift - PART_BITS : 0;
    union {
        uint8_t each[PARTS];
        uint64_t eights[PARTS / 8];
    } ends;
    uint8_t parts[255];
#pragma GCC unroll 16
    for (size_t i = 0; i < PARTS / 8; i++) ends.eights[i] = 0;
    for (size_t i = 0; i < count; i++) ends.each[parts[i] = from[i].low_ps >> shift & (PARTS - 1)]++;
    uint64_t before = 0;
#pragma GCC unroll 16
    for (size_t i = 0; i < PARTS / 8; i++) {
        const uint64_t ones = 0x0101010101010101, sums = ends.eights[i] * ones;  // running sums of eight bytes
        ends.eights[i] = sums + before * ones;
        before += sums >> 56;
    }
    for (size_t i = count; i--;) to[--ends.each[parts[i]]] = from[i];
    uint64_t highest = 0;
    for (Event *event = to; event < to + count; event++) {
        if (UNLIKELY(event->rank < highest)) insert_sorted(to, event, *event);
        else highest = event->rank;
    }
}

// The first word of `occupied` that has a bit set, from this one on and round the wheel. There has to be one.
static inline uint64_t next_occupied_word(const Calendar *c, uint64_t word) {
    for (;; word = (word | 63) + 1) {
        if (word > c->mask / 64) word = 0;
        uint64_t later = c->occupied_words[word / 64] >> word % 64;
        if (later) return word + (uint64_t)__builtin_ctzll(later);
    }
}

static inline uint64_t next_slot(const Calendar *c) {
    if (!c->occupied_slots) return c->far_slot;
    uint64_t from = (c->slot + 1) & c->mask, later = c->occupied[from / 64] >> from % 64;
    if (later) return MIN(c->far_slot, c->slot + 1 + (uint64_t)__builtin_ctzll(later));
    uint64_t word = next_occupied_word(c, from / 64 + 1);
    uint64_t found = word * 64 + (uint64_t)__builtin_ctzll(c->occupied[word]);
    return MIN(c->far_slot, c->slot + 1 + ((found - from) & c->mask));
}

// Empties a slot of the wheel, and returns its events after the first `*count` of `scratch`. They last until a push.
static inline const Event *take_slot(Calendar *c, uint64_t slot, size_t *count) {
    Chunk *chunk = chunk_before(c->wheel[slot]);
    if (!chunk) return c->scratch;
    size_t far = *count, newest = (size_t)(c->wheel[slot] - chunk->events);
    due_reserve(c, *count += chunk->older_events + newest);
    c->wheel[slot] = NULL;
    c->occupied[slot / 64] &= ~((uint64_t)1 << slot % 64);
    c->occupied_words[slot / 4096] ^= (uint64_t)!c->occupied[slot / 64] << slot / 64 % 64;
    c->occupied_slots--;
    if (*count == newest) {
        chunk->older = c->spare;
        c->spare = chunk;
        return chunk->events;
    }
    for (Chunk *older; chunk; chunk = older, newest = CHUNK_EVENTS) {
        memcpy(c->scratch + far + chunk->older_events, chunk->events, newest * sizeof(Event));
        older = chunk->older;
        chunk->older = c->spare;
        c->spare = chunk;
    }
    return c->scratch;
}

// Makes the next slot with events current, unless this one has some left or that starts after `until_ps`.
static inline bool calendar_turn(Calendar *c, uint64_t until_ps) {
    if (c->next != c->end) return false;
    uint64_t slot = next_slot(c);
    if (slot == NEVER || slot > until_ps >> c->shift) return false;
    c->slot = slot;
    c->high_ps = slot << c->shift >> 32 << 32;
    size_t count = slot == c->far_slot ? far_take_slot(c) : 0;
    const Event *events = take_slot(c, slot & c->mask, &count);
    sort_slot(c, events, count);
    c->next = c->due;
    c->end = c->due + count;
    mark_end(c);
    return true;
}

// The time of an event of the current slot.
static inline uint64_t calendar_time(const Calendar *c, Event event) { return c->high_ps | event.low_ps; }

// The lowest rank in the current slot that is not before `until_ps`.
static inline uint64_t calendar_limit(const Calendar *c, uint64_t until_ps) {
    if (until_ps < c->high_ps) return 0;
    return until_ps - c->high_ps > UINT32_MAX ? UINT64_MAX : until_ps << 32;
}

// Takes the current slot's first event if its rank is below the limit.
static inline bool calendar_pop(Calendar *c, uint64_t limit, Event *event) {
    if (UNLIKELY(c->next->rank >= limit)) return false;
    *event = *c->next++;
    return true;
}

// No event is earlier than this.
static uint64_t calendar_soonest(const Calendar *c) {
    if (c->next != c->end) return calendar_time(c, *c->next);
    uint64_t slot = next_slot(c);
    return slot == NEVER ? NEVER : slot << c->shift;
}

// Sets an empty calendar to a time, which may be before its current slot.
static void calendar_rewind(Calendar *c, uint64_t time_ps) {
    c->slot = time_ps >> c->shift;
    c->high_ps = time_ps >> 32 << 32;
}

// Gives one calendar the spare chunks of another. It is quick if the first has few.
static inline void calendar_take_spares(Calendar *c, Calendar *from) {
    Chunk **end = &c->spare;
    while (*end) end = &(*end)->older;
    *end = from->spare;
    from->spare = NULL;
}
