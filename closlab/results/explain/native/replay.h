// Plays the workloads' task graphs again, without packets, from what their tasks were measured to take.
// The rules for waits and GPUs are those of the engine's jobs/tasks.c. replay.c includes all files as one unit.
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(default)
#include "api.h"
#pragma GCC visibility pop

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

enum TaskKind { TASK_SEND, TASK_COMPUTE, TASK_DELAY, TASK_LAUNCH };

typedef struct Task Task;

// A task that waits for a count. It is woken when that reaches `wake_at`, which is set once the task gets to this wait.
typedef struct Watcher {
    Task *task;
    uint64_t wake_at;
} Watcher;

// A count of a task's runs, and the tasks that wait for it.
typedef struct Progress {
    uint32_t runs, watcher_count;
    Watcher *watchers;
} Progress;

typedef struct Wait {
    Task *task, *on;
    const uint32_t *table;  // in place of `need` and `lead`
    uint32_t need, per, lead;
    bool by_ack;
    Watcher *watcher;
} Wait;

struct Task {
    uint8_t kind, name;
    bool is_woken, is_running;
    uint32_t graph, subject;
    uint32_t times, started;
    uint32_t merged;                  // how many of the recorded runs make one of these (merging.c)
    uint32_t lead;                    // and how many of those could be on their way at once; 0 for any number
    double step_ps, step_latency_ps;  // the means of their group, for a recorded run alone
    double amount;                    // of a recorded run
    double start_ps;
    Progress over, arrived;
    Wait *waits, *unmet, *waits_end;  // those before `unmet` hold for the next run
    Task *next_woken;
    const Stretch *stretches, *stretches_end;
    const Stretch *stretch;  // that has the next run
    uint64_t taken;          // of that stretch's runs
};

// Some runs of a task that wait their turn on a connection. They are numbered from 1.
typedef struct Posting {
    Task *task;
    uint32_t runs, next;
} Posting;

// A connection sends one message at a time.
typedef struct Sender {
    const Connection *config;
    uint64_t first_hop, end_hop;
    double measured_byte_ps;  // on average; it stands in for the messages that the run never got to
    uint32_t first, last;     // of its postings
    // The message that it is sending, if it has a posting.
    double began_ps, measured_ps, alone_ps, wire_bytes;
    double load;  // the rate at which it fills its ports; 0 if it takes what they allow
    bool is_elastic;
    bool has_passed;  // it is through its ports, and only waits out the rest of its time
} Sender;

// The sums are integrals over time, up to `since_ps`.
typedef struct Port {
    double rate, since_ps;
    double load, sharers, elastic;  // the last two count connections by their weights
    double load_sum, sharers_sum, share_sum;
    uint32_t users;
    bool is_followed;
} Port;

// A port's sums when a hop's message began.
typedef struct Mark {
    double load_sum, sharers_sum, share_sum;
} Mark;

enum EventKind { EVENT_WAKE, EVENT_RUN_OVER, EVENT_SENDER_DUE, EVENT_ARRIVED, EVENT_CONFIRMED };

// Events are numbered from 1, and `next` is the one that follows at the same moment.
typedef struct Event {
    uint32_t kind, subject, next;
} Event;

typedef struct Moment {
    double time_ps;
    uint32_t first;
} Moment;

// The last event that was scheduled for a time, or 0 once it has happened.
typedef struct Recent {
    double time_ps;
    uint32_t last;
} Recent;

enum { RECENT_BITS = 12 };

struct Replay {
    ReplayConfig config;
    Task *tasks;
    Wait *waits;
    Watcher *watchers;
    uint64_t task_count, wait_count, runs;
    Sender *senders;
    Port *ports;
    Mark *marks;
    double *gpu_paces;  // as measured, on average
    double *gpu_free_ps;
    // Of the replay in progress.
    WhatIf what_if;
    const Watch *watch;
    Ends *ends;
    double now_ps;
    uint64_t started;  // runs
    Task *first_woken, *last_woken;
    Event *events;
    Moment *moments;
    Recent recent[1 << RECENT_BITS];
    Posting *postings;
    uint64_t event_count, event_room, moment_count, moment_room, posting_count, posting_room;
    uint32_t spare_event, spare_posting;
    bool lacks_memory;
};

static void *zeroed(Replay *r, size_t count, size_t size) {
    void *memory = calloc(MAX(count, 1), size);
    r->lacks_memory |= !memory;
    return memory;
}

// Returns an array with room for more than `count` elements, or the old one if there is no memory.
static void *with_room(Replay *r, void *array, uint64_t count, uint64_t *room, size_t size) {
    if (count < *room) return array;
    void *grown = realloc(array, (2 * count + 64) * size);
    r->lacks_memory |= !grown;
    if (grown) *room = 2 * count + 64;
    return grown ? grown : array;
}
