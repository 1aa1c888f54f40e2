// The events to come, in a binary heap.
#include "replay.h"

static void schedule(Replay *r, double time_ps, enum EventKind kind, ptrdiff_t subject) {
    r->events = with_room(r, r->events, r->event_count, &r->event_room, sizeof *r->events);
    if (r->lacks_memory) return;
    uint64_t at = r->event_count++;
    for (; at && r->events[(at - 1) / 2].time_ps > time_ps; at = (at - 1) / 2) r->events[at] = r->events[(at - 1) / 2];
    r->events[at] = (Event){time_ps, kind, (uint32_t)subject};
}

static Event take_event(Replay *r) {
    Event *events = r->events, first = events[0], last = events[--r->event_count];
    uint64_t at = 0;
    for (uint64_t child; (child = 2 * at + 1) < r->event_count; at = child) {
        child += events[child + 1].time_ps < events[child].time_ps;  // at worst this reads `last` in its old place
        if (events[child].time_ps >= last.time_ps) break;
        events[at] = events[child];
    }
    events[at] = last;
    return first;
}
