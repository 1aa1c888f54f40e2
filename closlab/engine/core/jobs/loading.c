// Divides a job's task graph among its hosts, and gathers their results. Only Python calls these.
#include "transport/queue_pair.h"

// `by_node` has the ranks that exist so far.
static Rank *rank_on(Job *job, Rank **by_node, const Engine *e, Node *host) {
    Rank **rank = &by_node[host - e->nodes];
    if (*rank) return *rank;
    *rank = &job->ranks[job->rank_count++];
    **rank = (Rank){.job = job, .host = host, .gpu_speed = job->config.gpu_speeds[host - e->nodes]};
    timer_init(&(*rank)->start, rank_start);
    timer_init(&(*rank)->failure, job_abort);
    return *rank;
}

static void load_connections(Engine *e, Job *job, Rank **by_node) {
    const JobConfig *c = &job->config;
    Sender **next_connection = job->connections = zeroed(c->connections, sizeof *job->connections);
    for (uint32_t number = c->first_flow; number < c->first_flow + c->flows; number++) {
        Sender *tx = job_sender(e, number);
        Receiver *rx = job_receiver(e, number);
        tx->qp.extras.rank = rank_on(job, by_node, e, tx->qp.host);
        rx->qp.extras.rank = rank_on(job, by_node, e, rx->qp.host);
        tx->written = rx->read = zeroed(1, sizeof(Envelope));
        if (!tx->qp.config.place) *next_connection++ = tx;
    }
}

// The receivers learn how many bytes they will get, and a bound on the packets, by which they can refuse a wild PSN.
static void announce_messages(Engine *e, Sender *first, const TaskConfig *task) {
    first->unposted += task->times;
    uint32_t pairs = first->qp.config.pairs;
    uint64_t run_bytes = task->amount / task->times, longer_runs = task->amount % task->times;
    for (uint32_t place = 0; place < pairs; place++) {
        QueuePair *qp = &job_receiver(e, first->qp.number + place)->qp;
        qp->packets += task->amount / qp->config.nic->mtu + task->times;
        qp->config.bytes += longer_runs * equal_part(run_bytes + 1, pairs, place) +
                            (task->times - longer_runs) * equal_part(run_bytes, pairs, place);
    }
}

static void load_tasks(Engine *e, Job *job, Rank **by_node) {
    const JobConfig *c = &job->config;
    job->tasks = zeroed(c->task_count, sizeof *job->tasks);
    job->spans = zeroed(c->task_count, sizeof *job->spans);
    job->arrivals = zeroed(c->task_count, sizeof *job->arrivals);
    for (uint64_t number = 0; number < c->task_count; number++) {
        Task *task = &job->tasks[number];
        task->config = c->tasks[number];
        task->rank = rank_on(job, by_node, e, &e->nodes[c->task_nodes[number]]);
        task->rank->runs_left += task->config.times;
        timer_init(&task->timer, task_due);
        task_wake(task);
        job->spans[number] = (TaskResult){NEVER, NEVER};
        if (task->config.kind == TASK_SEND && task->config.times)
            announce_messages(e, job->connections[task->config.subject], &task->config);
    }
}

// Gives each task its part of one array. A stretch takes memory only once it is written.
static void load_histories(Job *job) {
    Task *end = job->tasks + job->config.task_count;
    uint64_t share = history_share(&job->config), room = 0;
    for (Task *task = job->tasks; task < end; task++) room += task->history.room = history_room(&task->config, share);
    job->confirmed_ps = zeroed(job->config.connections, sizeof *job->confirmed_ps);
    Stretch *next = job->stretches = zeroed(room, sizeof *job->stretches);
    for (Task *task = job->tasks; task < end; next += task++->history.room) task->history.stretches = next;
}

static Progress *progress_awaited(const Job *job, const WaitConfig *wait) {
    return wait->by_ack ? &job->tasks[wait->on].over : &job->arrivals[wait->on];
}

// Gives a count its part of the array of watchers. Until then `runs` holds how many they are.
static Task **reserve_watchers(Progress *progress, Task **next) {
    Task **end = next + progress->runs;
    *progress = (Progress){.watchers = next, .watchers_end = next};
    return end;
}

// Gives each task its waits, and each count its watchers, as runs of two shared arrays. Until then a task's `started`
// holds how many waits it has.
static void link_tasks(Job *job) {
    const WaitConfig *waits = job->config.waits, *waits_end = waits + job->config.wait_count;
    for (const WaitConfig *w = waits; w < waits_end; w++) {
        job->tasks[w->task].started++;
        progress_awaited(job, w)->runs++;
    }
    Wait *next_wait = job->waits = zeroed(job->config.wait_count, sizeof *job->waits);
    Task **next_watcher = job->watchers = zeroed(job->config.wait_count, sizeof *job->watchers);
    for (uint64_t number = 0; number < job->config.task_count; number++) {
        Task *task = &job->tasks[number];
        task->waits = task->unmet = task->waits_end = next_wait;
        next_wait += task->started;
        task->started = 0;
        next_watcher = reserve_watchers(&task->over, next_watcher);
        next_watcher = reserve_watchers(&job->arrivals[number], next_watcher);
    }
    for (const WaitConfig *w = waits; w < waits_end; w++) {
        Task *task = &job->tasks[w->task];
        Progress *on = progress_awaited(job, w);
        *task->waits_end++ = (Wait){on, (uint32_t)w->need, (uint32_t)w->per, (uint32_t)w->lead};
        *on->watchers_end++ = task;
    }
}

Job *job_add(Engine *e, const JobConfig *config) {
    Job *job = zeroed(1, sizeof *job);
    job->config = *config;
    job->next = e->hosts.jobs;
    e->hosts.jobs = job;
    job->ranks = zeroed(MIN(e->config.nodes, config->task_count + config->connections), sizeof *job->ranks);
    Rank **by_node = zeroed(e->config.nodes, sizeof *by_node);
    load_connections(e, job, by_node);
    load_tasks(e, job, by_node);
    free(by_node);
    load_histories(job);
    link_tasks(job);
    for (Rank *rank = job->ranks; rank < job->ranks + job->rank_count; rank++) {
        act_as(e, rank->host);
        timer_set(e, &rank->start, MAX(config->start_ps, e->status.now_ps));
        count_as_open(e, rank->host);
    }
    return job;
}

Job *try_job_add(Engine *e, const JobConfig *config) {
    Job *job;
    ATTEMPT(job = job_add(e, config), NULL);
    return job;
}

// Other ranks may fail too before the launcher has stopped them.
static const Rank *first_to_fail(const Job *job) {
    const Rank *first = NULL;
    for (const Rank *rank = job->ranks; rank < job->ranks + job->rank_count; rank++)
        if (rank->outcome == FLOW_FAILED && (!first || rank->end_ps < first->end_ps)) first = rank;
    return first;
}

// The job ends with its last rank, and its critical path is that rank's. Of several, it is the one with the most work.
JobResult job_result(const Job *job) {
    const Rank *failed = first_to_fail(job);
    if (failed)
        return (JobResult){
            .end_ps = failed->end_ps, .spans = job->spans, .failed_flow = failed->failed_flow, .outcome = FLOW_FAILED};
    JobResult result = {.end_ps = job->config.start_ps, .spans = job->spans, .outcome = FLOW_FINISHED};
    for (const Rank *rank = job->ranks; rank < job->ranks + job->rank_count; rank++) {
        if (rank->outcome != FLOW_FINISHED) result.outcome = FLOW_OPEN;
        if (rank->end_ps < result.end_ps) continue;
        if (rank->end_ps == result.end_ps && rank->end_path.work_ps < result.path_work_ps) continue;
        result.end_ps = rank->end_ps;
        result.path_work_ps = rank->end_path.work_ps;
        result.path_wait_ps = rank->end_path.wait_ps;
    }
    return result;
}

uint64_t job_count_stretches(const Job *job, uint32_t *by_task) {
    uint64_t sum = 0;
    for (uint64_t number = 0; number < job->config.task_count; number++)
        sum += by_task[number] = job->tasks[number].history.count;
    return sum;
}

void job_copy_stretches(const Job *job, uint64_t zero_ps, Stretch *to) {
    for (const Task *task = job->tasks; task < job->tasks + job->config.task_count; task++)
        for (const Stretch *s = task->history.stretches; s < task->history.stretches + task->history.count; s++)
            *to++ = (Stretch){s->began_ps - zero_ps, s->ended_ps - zero_ps, s->busy_ps, s->runs};
}

// What is left of the messages on a queue pair that were never acknowledged, or never arrived.
static void free_open_messages(Sender *tx, Receiver *rx) {
    for (Messages *m = &tx->messages; m->confirmed < m->posted; m->confirmed++) {
        Posting *posting = message_at(m, m->confirmed)->posting;
        if (!--posting->unconfirmed) free(posting);
    }
    for (Envelope *envelope = rx->read, *next; envelope; envelope = next) {
        next = envelope->next;
        if (envelope != rx->read && !--envelope->delivery->undelivered) free(envelope->delivery);
        free(envelope);
    }
}

static void jobs_free(Engine *e) {
    for (Job *job = e->hosts.jobs, *next; job; job = next) {
        next = job->next;
        for (uint32_t number = job->config.first_flow; number < job->config.first_flow + job->config.flows; number++)
            free_open_messages(job_sender(e, number), job_receiver(e, number));
        free(job->ranks);
        free(job->tasks);
        free(job->spans);
        free(job->arrivals);
        free(job->waits);
        free(job->watchers);
        free(job->connections);
        free(job->confirmed_ps);
        free(job->stretches);
        free(job);
    }
}
