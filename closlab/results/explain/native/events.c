// The events to come. Those of one time form a *moment*, and the moments are in a binary heap.
//
// A job's ranks do much the same at the same times, so there are far fewer moments than events. A small table finds
// the moment of a time. Where two times share a place in it, a time merely gets a second moment.
#include "replay.h"

static Recent *recent_of(Replay *r, double time_ps) {
    uint64_t bits;
    memcpy(&bits, &time_ps, sizeof bits);
    return &r->recent[bits * 0x9e3779b97f4a7c15 >> (64 - RECENT_BITS)];
}

static void add_moment(Replay *r, Moment moment) {
    Moment *heap = r->moments = with_room(r, r->moments, r->moment_count, &r->moment_room, sizeof *r->moments);
    if (r->lacks_memory) return;
    uint64_t at = r->moment_count++;
    for (; at && heap[(at - 1) / 2].time_ps > moment.time_ps; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = moment;
}

static void drop_first_moment(Replay *r) {
    Moment *heap = r->moments, last = heap[--r->moment_count];
    uint64_t at = 0;
    for (uint64_t child; (child = 2 * at + 1) < r->moment_count; at = child) {
        child += heap[child + 1].time_ps < heap[child].time_ps;  // at worst this reads `last` in its old place
        if (heap[child].time_ps >= last.time_ps) break;
        heap[at] = heap[child];
    }
    heap[at] = last;
}

static void schedule(Replay *r, double time_ps, enum EventKind kind, ptrdiff_t subject) {
    r->events = with_room(r, r->events, r->event_count + 1, &r->event_room, sizeof *r->events);
    if (r->lacks_memory) return;
    uint32_t number = r->spare_event ? r->spare_event : (uint32_t)++r->event_count;
    if (r->spare_event) r->spare_event = r->events[number].next;
    r->events[number] = (Event){kind, (uint32_t)subject, 0};
    Recent *recent = recent_of(r, time_ps);
    if (recent->last && recent->time_ps == time_ps) r->events[recent->last].next = number;
    else add_moment(r, (Moment){time_ps, number});
    *recent = (Recent){time_ps, number};
}

// Moves the clock to the next event, and returns that.
static Event take_event(Replay *r) {
    uint32_t number = r->moments->first;
    Event event = r->events[number];
    r->now_ps = r->moments->time_ps;
    r->moments->first = event.next;
    if (!event.next) {
        Recent *recent = recent_of(r, r->now_ps);
        if (recent->last == number) recent->last = 0;
        drop_first_moment(r);
    }
    r->events[number].next = r->spare_event;
    r->spare_event = number;
    return event;
}
