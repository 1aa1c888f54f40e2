// Makes a large graph quick to replay, by playing several runs of a task as one, such as all the steps of a ring.
//
// Tasks that wait for each other run by run form a group, and are merged alike. A group's runs are merged only as far
// as no wait from or for another task falls inside a merged run.
#include "replay.h"

enum {
    EXACT_RUNS = 400000,    // a graph with no more runs than this is played as it is
    MANY_ITERATIONS = 8,    // a group with so many is merged first, since an error in one is evened out by the next
    PIPELINE_CHUNKS = 64,   // are kept where runs pass down a chain, whose time to fill grows with their size
    LEADS_IN_A_MERGED = 4,  // at least, or the one latency that a merged run adds would matter
};

typedef struct Group {
    uint32_t parent;
    uint32_t period;  // the most runs that could be merged
    uint32_t fewest_times, senders;
    double steps_ps, latencies_ps;  // the sums of one message from each of those
    uint32_t lead;                  // the least above 0 among its own waits
    bool is_chain;                  // one of those has none
} Group;

static uint32_t common_divisor(uint32_t a, uint32_t b) { return b ? common_divisor(b, a % b) : a; }

static Group *group_of(const Replay *r, Group *groups, const Task *task) {
    uint32_t at = (uint32_t)(task - r->tasks);
    while (groups[at].parent != at) at = groups[at].parent = groups[groups[at].parent].parent;
    return &groups[at];
}

static bool is_run_by_run(const Wait *wait) { return !wait->table && wait->need == 1 && wait->per == 1; }

static void find_groups(const Replay *r, Group *groups) {
    const Wait *end = r->waits + r->wait_count;
    for (uint32_t at = 0; at < r->task_count; at++) groups[at] = (Group){.parent = at, .fewest_times = UINT32_MAX};
    for (const Wait *w = r->waits; w < end; w++)
        if (is_run_by_run(w)) group_of(r, groups, w->task)->parent = group_of(r, groups, w->on)->parent;
    for (const Task *task = r->tasks; task < r->tasks + r->task_count; task++) {
        Group *group = group_of(r, groups, task);
        group->period = task->kind == TASK_COMPUTE ? 1 : common_divisor(group->period, task->times);
        group->fewest_times = MIN(group->fewest_times, task->times);
        if (task->kind != TASK_SEND) continue;
        const Connection *connection = &r->config.connections[task->subject];
        group->senders++;
        group->steps_ps += task->amount * connection->byte_ps;
        group->latencies_ps += connection->one_way_ps;
    }
    for (const Wait *w = r->waits; w < end; w++) {
        Group *waiting = group_of(r, groups, w->task), *awaited = group_of(r, groups, w->on);
        if (!is_run_by_run(w)) {
            waiting->period = common_divisor(waiting->period, w->per);
            awaited->period = w->table ? 1 : common_divisor(common_divisor(awaited->period, w->need), w->lead);
        } else if (w->lead) waiting->lead = waiting->lead ? MIN(waiting->lead, w->lead) : w->lead;
        else waiting->is_chain = true;
    }
}

// How many of a group's runs become one.
static uint32_t merged_runs(const Group *group) {
    if (!group->is_chain) return MAX(group->period, 1);
    for (uint32_t chunks = PIPELINE_CHUNKS; chunks < 4 * PIPELINE_CHUNKS && chunks < group->period; chunks++)
        if (group->period % chunks == 0 && group->period / chunks >= LEADS_IN_A_MERGED * group->lead)
            return group->period / chunks;
    return 1;
}

static void merge_groups(Replay *r, Group *groups, uint32_t fewest_iterations) {
    for (Task *task = r->tasks; task < r->tasks + r->task_count; task++) {
        const Group *group = group_of(r, groups, task);
        if (task->merged > 1 || group->period < 2 || group->fewest_times / group->period < fewest_iterations) continue;
        task->merged = merged_runs(group);
        task->lead = task->merged > 1 ? group->lead : 0;
        task->step_ps = group->steps_ps / MAX(group->senders, 1);
        task->step_latency_ps = group->latencies_ps / MAX(group->senders, 1);
        r->runs -= task->times - task->times / task->merged;
        task->times /= task->merged;
    }
}

static void merge_runs(Replay *r) {
    if (r->runs <= EXACT_RUNS) return;
    Group *groups = zeroed(r, r->task_count, sizeof *groups);
    if (!groups) return;
    find_groups(r, groups);
    merge_groups(r, groups, MANY_ITERATIONS);
    if (r->runs > EXACT_RUNS) merge_groups(r, groups, 1);
    for (Wait *w = r->waits; w < r->waits + r->wait_count; w++) {
        if (is_run_by_run(w)) {
            w->lead = (w->lead + w->on->merged - 1) / w->on->merged;
        } else {
            w->per /= w->task->merged;
            w->need /= w->on->merged;
            w->lead /= w->on->merged;
        }
    }
    free(groups);
}
