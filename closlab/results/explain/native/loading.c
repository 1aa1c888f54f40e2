// Checks the stored graphs, and joins them into one.
#include "replay.h"

static bool load_tasks(Replay *r, const Graph *g, Task *tasks) {
    uint64_t stretches = 0;
    for (uint64_t at = 0; at < g->task_count; at++) {
        const StoredTask *stored = &g->tasks[at];
        bool sends = stored->kind == TASK_SEND, computes = stored->kind == TASK_COMPUTE;
        if (stored->kind > TASK_LAUNCH || stored->times > INT32_MAX) return false;
        if ((sends && stored->subject >= g->connections) || (computes && stored->subject >= g->gpus)) return false;
        if (g->stretch_counts[at] > g->stretch_count - stretches) return false;
        tasks[at] = (Task){.kind = (uint8_t)stored->kind,
                           .name = (uint8_t)MIN(g->task_names[at], 63),
                           .graph = (uint32_t)(g - r->config.graphs),
                           .subject = (uint32_t)(stored->subject + (sends ? g->first_connection : g->first_gpu)),
                           .times = (uint32_t)stored->times,
                           .merged = 1,
                           .amount = (double)stored->amount / (double)MAX(stored->times, 1),
                           .start_ps = g->start_ps + (double)stored->start_ps,
                           .stretches = g->stretches + stretches,
                           .stretches_end = g->stretches + stretches + g->stretch_counts[at]};
        stretches += g->stretch_counts[at];
        r->runs += stored->times;
    }
    for (uint64_t at = 0; at < stretches; at++)
        if (g->stretches[at].runs < 1) return false;
    return true;
}

static bool load_waits(const Graph *g, Task *tasks, Wait *waits) {
    for (uint64_t at = 0; at < g->wait_count; at++) {
        const StoredWait *w = &g->waits[at];
        if (w->task >= g->task_count || w->on >= g->task_count || !w->per || w->per > UINT32_MAX) return false;
        uint64_t turns = (tasks[w->task].times + w->per - 1) / w->per;
        if (!w->need && (w->lead > g->table_count || turns > g->table_count - w->lead)) return false;
        waits[at] = (Wait){.task = &tasks[w->task],
                           .on = &tasks[w->on],
                           .table = w->need ? NULL : g->tables + w->lead,
                           .need = (uint32_t)w->need,
                           .per = (uint32_t)w->per,
                           .lead = (uint32_t)w->lead,
                           .by_ack = w->by_ack};
    }
    return true;
}

static Progress *progress_awaited(const Wait *wait) { return wait->by_ack ? &wait->on->over : &wait->on->arrived; }

static Watcher *reserve_watchers(Progress *progress, Watcher *next) {
    progress->watchers = next;
    next += progress->watcher_count;
    progress->watcher_count = 0;
    return next;
}

// Sorts the waits by task, and tells each count who watches it. Until then a task's `started` holds how many waits it
// has.
static void link_tasks(Replay *r, Wait *sorted) {
    const Wait *end = r->waits + r->wait_count;
    for (const Wait *w = r->waits; w < end; w++) {
        w->task->started++;
        progress_awaited(w)->watcher_count++;
    }
    Wait *next_wait = sorted;
    Watcher *next_watcher = r->watchers;
    for (Task *task = r->tasks; task < r->tasks + r->task_count; task++) {
        task->waits = task->waits_end = next_wait;
        next_wait += task->started;
        next_watcher = reserve_watchers(&task->arrived, reserve_watchers(&task->over, next_watcher));
    }
    for (const Wait *w = r->waits; w < end; w++) {
        Progress *on = progress_awaited(w);
        Wait *placed = w->task->waits_end++;
        *placed = *w;
        placed->watcher = &on->watchers[on->watcher_count++];
        placed->watcher->task = w->task;
    }
    free(r->waits);
    r->waits = sorted;
}

// Works out each connection's and each GPU's mean pace, for the runs that have no stretch.
static void measure_paces(Replay *r) {
    const ReplayConfig *c = &r->config;
    double *amounts = zeroed(r, c->connection_count + c->gpu_count, sizeof *amounts);
    if (!amounts) return;
    double *bytes = amounts, *work_ps = amounts + c->connection_count;
    for (const Task *task = r->tasks; task < r->tasks + r->task_count; task++)
        for (const Stretch *s = task->stretches; s < task->stretches_end && task->kind <= TASK_COMPUTE; s++) {
            bool sends = task->kind == TASK_SEND;
            (sends ? bytes : work_ps)[task->subject] += task->amount * (double)s->runs;
            *(sends ? &r->senders[task->subject].measured_byte_ps : &r->gpu_paces[task->subject]) += (double)s->busy_ps;
        }
    uint64_t hops = 0;
    for (uint64_t at = 0; at < c->connection_count; at++) {
        Sender *tx = &r->senders[at];
        tx->config = &c->connections[at];
        tx->first_hop = hops;
        tx->end_hop = hops += (uint64_t)tx->config->hop_count;
        tx->measured_byte_ps = bytes[at] > 0 ? tx->measured_byte_ps / bytes[at] : tx->config->guessed_byte_ps;
    }
    for (uint64_t at = 0; at < c->gpu_count; at++)
        r->gpu_paces[at] = work_ps[at] > 0 ? r->gpu_paces[at] / work_ps[at] : 1;
    free(amounts);
}

int replay_new(const ReplayConfig *c, Replay **made) {
    Replay *r = *made = calloc(1, sizeof *r);
    if (!r) return NO_MEMORY;
    r->config = *c;
    for (const Graph *g = c->graphs; g < c->graphs + c->graph_count; g++) {
        r->task_count += g->task_count;
        r->wait_count += g->wait_count;
    }
    Task *tasks = r->tasks = zeroed(r, r->task_count, sizeof *r->tasks);
    Wait *waits = r->waits = zeroed(r, r->wait_count, sizeof *r->waits);
    r->watchers = zeroed(r, r->wait_count, sizeof *r->watchers);
    r->senders = zeroed(r, c->connection_count, sizeof *r->senders);
    r->ports = zeroed(r, c->port_count, sizeof *r->ports);
    r->marks = zeroed(r, c->hop_count, sizeof *r->marks);
    r->gpu_paces = zeroed(r, c->gpu_count, sizeof *r->gpu_paces);
    r->gpu_free_ps = zeroed(r, c->gpu_count, sizeof *r->gpu_free_ps);
    if (r->lacks_memory) return NO_MEMORY;
    for (const Graph *g = c->graphs; g < c->graphs + c->graph_count; g++) {
        if (!load_tasks(r, g, tasks) || !load_waits(g, tasks, waits)) return DAMAGED;
        tasks += g->task_count;
        waits += g->wait_count;
    }
    measure_paces(r);
    merge_runs(r);
    Wait *sorted = zeroed(r, r->wait_count, sizeof *sorted);
    if (sorted) link_tasks(r, sorted);
    return r->lacks_memory ? NO_MEMORY : REPLAYED;
}

uint64_t replay_runs(const Replay *r) { return r->runs; }

void replay_free(Replay *r) {
    if (!r) return;
    void *arrays[] = {r->tasks,     r->waits,       r->watchers, r->senders, r->ports,   r->marks,
                      r->gpu_paces, r->gpu_free_ps, r->events,   r->moments, r->postings};
    for (size_t at = 0; at < sizeof arrays / sizeof *arrays; at++) free(arrays[at]);
    free(r);
}
