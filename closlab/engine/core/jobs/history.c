// What each task's runs took, in a bounded number of stretches. timeline.json and `closlab explain` are made from it.
//
// While a task has room, each run is a stretch of its own. After that, the stretches with the shortest gaps between
// them are joined, so the long gaps, such as those between micro-batches, stay visible.
#include "engine.h"

enum {
    STRETCHES_OF_A_JOB = 1 << 19,  // unless it has so many tasks that each gets the fewest
    FEWEST_STRETCHES = 4,
    MOST_STRETCHES = 256,
    GPU_PREFERENCE = 4,  // a computation gets so many times a message's room
    FIRST_GAP_PS = 1000,
};

typedef struct History {
    Stretch *stretches;
    uint32_t count, room;
    uint64_t gap_ps;  // stretches with less than this between them are joined; 0 while there is room
} History;

// Delays take the time that was planned, so they have no history.
static uint32_t history_weight(const TaskConfig *task) {
    return task->kind == TASK_COMPUTE ? GPU_PREFERENCE : task->kind == TASK_SEND;
}

// The room that one unit of weight gets in this job.
static uint64_t history_share(const JobConfig *job) {
    uint64_t weights = 1;
    for (const TaskConfig *task = job->tasks; task < job->tasks + job->task_count; task++)
        weights += history_weight(task);
    return MIN(MAX(STRETCHES_OF_A_JOB / weights, FEWEST_STRETCHES), MOST_STRETCHES);
}

static uint32_t history_room(const TaskConfig *task, uint64_t share) {
    return (uint32_t)MIN(task->times, share * history_weight(task));
}

// Adds `next` to the stretch before it, if they are close enough. The limit on a stretch's runs keeps some detail in a
// task that has no gaps, and still lets any history be joined down to half of its room.
static bool stretch_join(const History *history, uint64_t times, Stretch *last, const Stretch *next) {
    if (next->began_ps >= last->ended_ps + history->gap_ps) return false;
    if (last->runs + next->runs > divide_up(4 * times, history->room)) return false;
    last->ended_ps = next->ended_ps;
    last->busy_ps += next->busy_ps;
    last->runs += next->runs;
    return true;
}

static COLD void history_make_room(History *history, uint64_t times) {
    while (history->count > history->room * 3 / 4) {
        history->gap_ps = MAX(2 * history->gap_ps, FIRST_GAP_PS);
        Stretch *last = history->stretches;
        for (const Stretch *next = last + 1; next < history->stretches + history->count; next++)
            if (!stretch_join(history, times, last, next)) *++last = *next;
        history->count = (uint32_t)(last - history->stretches) + 1;
    }
}

// Adds a run of a task that has `times` of them.
static void history_add(History *history, uint64_t times, Stretch run) {
    if (history->gap_ps && stretch_join(history, times, &history->stretches[history->count - 1], &run)) return;
    if (history->count == history->room) history_make_room(history, times);
    history->stretches[history->count++] = run;
}
