// Starts each run when what it waits for is over.
#include "replay.h"

static void wake(Replay *r, Task *task) {
    if (task->is_woken) return;
    task->is_woken = true;
    task->next_woken = NULL;
    *(r->first_woken ? &r->last_woken->next_woken : &r->first_woken) = task;
    r->last_woken = task;
}

static void count_run(Replay *r, Progress *progress) {
    progress->runs++;
    for (const Watcher *watcher = progress->watchers; watcher < progress->watchers + progress->watcher_count; watcher++)
        if (watcher->wake_at == progress->runs) wake(r, watcher->task);
}

static bool ends_a_path(const Task *task) {
    return task->times && !task->over.watcher_count && !task->arrived.watcher_count;
}

static void run_over(Replay *r, Task *task) {
    count_run(r, &task->over);
    if (task->over.runs < task->times) return;
    r->ends[task->graph].last_ps = r->now_ps;
    if (ends_a_path(task)) r->ends[task->graph].mean_ps += r->now_ps;
}

// The search goes on from the wait that was not met last time, or a task with many waits would take their square.
static bool may_start(Task *task) {
    if (task->started == task->times || task->is_running) return false;
    for (; task->unmet < task->waits_end; task->unmet++) {
        const Wait *w = task->unmet;
        int64_t turn = task->started / w->per, needed = w->table ? w->table[turn] : (turn + 1) * w->need - w->lead;
        if (progress_awaited(w)->runs >= needed) continue;
        w->watcher->wake_at = (uint64_t)needed;
        return false;
    }
    return true;
}

// Queues a run on its GPU, and returns when it will be over.
static double computed_ps(Replay *r, Task *task) {
    double took_ps = take_measured_ps(task, r->gpu_paces[task->subject]), pace = r->what_if.gpu_paces[task->subject];
    if (pace > 0) took_ps = task->amount * pace;
    if (r->watch) {
        r->watch->gpus[task->subject].work_ps += task->amount;
        r->watch->gpus[task->subject].took_ps += took_ps;
    }
    if (r->what_if.gpu_use == GPUS_UNLIMITED) return r->now_ps + MAX(took_ps, 0);
    size_t gpu = r->what_if.gpu_use == GPUS_APART ? task->subject : (size_t)r->config.gpu_hosts[task->subject];
    return r->gpu_free_ps[gpu] = MAX(r->gpu_free_ps[gpu], r->now_ps) + MAX(took_ps, 0);
}

static void start_run(Replay *r, Task *task) {
    task->started++;
    r->started++;
    task->unmet = task->waits;
    if (task->kind == TASK_SEND) {
        post_message(r, task);
        return;
    }
    bool is_free = task->kind == TASK_LAUNCH && r->what_if.latency_is_free;
    double end_ps =
        task->kind == TASK_COMPUTE ? computed_ps(r, task) : r->now_ps + !is_free * task->amount * task->merged;
    task->is_running = end_ps > r->now_ps;
    if (task->is_running) schedule(r, end_ps, EVENT_RUN_OVER, task - r->tasks);
    else run_over(r, task);
}

static void start_woken(Replay *r) {
    for (Task *task; (task = r->first_woken);) {
        r->first_woken = task->next_woken;
        task->is_woken = false;
        while (may_start(task)) {
            task->is_running = task->start_ps > r->now_ps;
            if (task->is_running) schedule(r, task->start_ps, EVENT_WAKE, task - r->tasks);
            else start_run(r, task);
        }
    }
}

static void handle(Replay *r, Event event) {
    if (event.kind == EVENT_SENDER_DUE) {
        sender_due(r, &r->senders[event.subject]);
        return;
    }
    Task *task = &r->tasks[event.subject];
    if (event.kind == EVENT_ARRIVED) count_run(r, &task->arrived);
    if (event.kind == EVENT_CONFIRMED || event.kind == EVENT_RUN_OVER) run_over(r, task);
    if (event.kind == EVENT_WAKE || event.kind == EVENT_RUN_OVER) {
        task->is_running = false;
        wake(r, task);
    }
}

static void reset(Replay *r, const WhatIf *what_if, const Watch *watch, Ends *ends) {
    r->what_if = *what_if;
    r->watch = watch;
    r->ends = ends;
    r->now_ps = 0;
    r->started = r->moment_count = r->event_count = r->spare_event = 0;
    memset(r->recent, 0, sizeof r->recent);
    memset(r->gpu_free_ps, 0, r->config.gpu_count * sizeof *r->gpu_free_ps);
    memset(r->ends, 0, r->config.graph_count * sizeof *r->ends);
    reset_senders(r);
    for (Task *task = r->tasks; task < r->tasks + r->task_count; task++) {
        task->started = task->over.runs = task->arrived.runs = 0;
        task->unmet = task->waits;
        task->stretch = task->stretches;
        task->taken = 0;
        task->is_running = false;
        wake(r, task);
    }
}

int replay_shorten(Replay *r, const WhatIf *what_if, double time_ps, uint64_t runs, Ends *ends) {
    reset(r, what_if, NULL, ends);
    for (start_woken(r); r->moment_count && !r->lacks_memory; start_woken(r)) {
        if (r->now_ps > time_ps && r->started > runs) break;
        handle(r, take_event(r));
    }
    for (Task *task = r->tasks; task < r->tasks + r->task_count; task++) task->times = task->started;
    r->runs = r->started;
    return r->lacks_memory ? NO_MEMORY : REPLAYED;
}

int replay_play(Replay *r, const WhatIf *what_if, const Watch *watch, Ends *ends) {
    reset(r, what_if, watch, ends);
    for (start_woken(r); r->moment_count && !r->lacks_memory; start_woken(r)) handle(r, take_event(r));
    if (r->lacks_memory) return NO_MEMORY;
    const Task *task = r->tasks;
    for (uint64_t graph = 0; graph < r->config.graph_count; graph++) {
        uint64_t paths = 0;
        for (const Task *end = task + r->config.graphs[graph].task_count; task < end; task++) {
            if (task->over.runs < task->times) return DAMAGED;
            paths += ends_a_path(task);
        }
        ends[graph].mean_ps /= (double)MAX(paths, 1);
    }
    return REPLAYED;
}
