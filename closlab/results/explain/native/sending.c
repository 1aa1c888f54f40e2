// How long messages take.
//
// A message takes what it took in the run, and loads its ports evenly for that long. An *elastic* one instead shares
// with the other elastic ones what is left of its ports. It never takes longer than it did in the run.
#include "replay.h"

// An elastic message looks at its ports again after at most this share of its time so far, in case they have emptied.
#define LONGEST_LOOK 0.25
#define PRECISION 1e-4
// A message that lost less than this share of its time doesn't count for when its connection was held up.
#define NOTABLE_LOSS 0.1

// The time that the task's next merged run took. `pace` is for the runs that were never measured.
static double take_measured_ps(Task *task, double pace) {
    double took_ps = 0;
    uint64_t wanted = task->merged;
    while (wanted && task->stretch < task->stretches_end) {
        uint64_t runs = (uint64_t)task->stretch->runs, taken = MIN(wanted, runs - task->taken);
        took_ps += (double)task->stretch->busy_ps * (double)taken / (double)runs;
        wanted -= taken;
        task->taken += taken;
        if (task->taken < runs) break;
        task->stretch++;
        task->taken = 0;
    }
    return took_ps + (double)wanted * task->amount * pace;
}

// The rate of each elastic message at a port.
static double port_share(const Port *port) {
    return MAX((port->rate - port->load) / port->elastic, port->rate / port->sharers);
}

// A hop's port with its sums brought up to date, or NULL if this replay has no use for them.
static Port *followed_port(Replay *r, uint64_t hop) {
    Port *port = &r->ports[(size_t)r->config.hops[hop].port];
    if (!port->is_followed) return NULL;
    double span_ps = r->now_ps - port->since_ps;
    port->since_ps = r->now_ps;
    port->load_sum += port->load * span_ps;
    port->sharers_sum += port->sharers * span_ps;
    if (port->elastic > 1e-9) port->share_sum += port_share(port) * span_ps;
    return port;
}

// Adds the sender's message to its ports with a `sign` of 1, and takes it away with -1.
static void load_ports(Replay *r, const Sender *tx, int sign) {
    for (uint64_t hop = tx->first_hop; hop < tx->end_hop; hop++) {
        Port *port = followed_port(r, hop);
        if (!port) continue;
        double weight = sign * r->config.hops[hop].weight;
        port->load += weight * tx->load;
        port->sharers += weight;
        port->elastic += weight * tx->is_elastic;
        port->users += (uint32_t)sign;
        if (!port->users) port->load = port->sharers = port->elastic = 0;  // so that rounding errors don't add up
        r->marks[hop] = (Mark){port->load_sum, port->sharers_sum, port->share_sum};
    }
}

static void note_time_span(Met *met, const Task *task) {
    if (task->stretches == task->stretches_end) return;
    const Stretch *stretch = task->stretch - (!task->taken && task->stretch > task->stretches);
    met->from_ps = met->to_ps > 0 ? MIN(met->from_ps, (double)stretch->began_ps) : (double)stretch->began_ps;
    met->to_ps = MAX(met->to_ps, (double)stretch->ended_ps);
}

static void watch_message(Replay *r, const Sender *tx, const Task *task) {
    if (tx->measured_ps <= tx->alone_ps) return;
    double lost_ps = tx->measured_ps - tx->alone_ps, counts = lost_ps / tx->measured_ps;
    Met *met = &r->watch->connections[tx - r->senders];
    met->lost_ps += lost_ps;
    met->took_ps += counts * tx->measured_ps;
    met->alone_ps += counts * tx->alone_ps;
    met->wire_bytes += counts * tx->wire_bytes;
    if (counts > NOTABLE_LOSS) note_time_span(met, task);
    for (uint64_t hop = tx->first_hop; hop < tx->end_hop; hop++) {
        const Port *port = followed_port(r, hop);
        r->watch->hops[hop].bytes += counts * (port->load_sum - r->marks[hop].load_sum);
        r->watch->hops[hop].sharers_ps += counts * (port->sharers_sum - r->marks[hop].sharers_sum);
    }
}

static const Elasticity *elasticity_of(const Replay *r, const Sender *tx) {
    return &r->what_if.connections[tx - r->senders];
}

static void begin_message(Replay *r, Sender *tx) {
    Task *task = r->postings[tx->first].task;
    double bytes = task->amount * task->merged;
    tx->began_ps = r->now_ps;
    tx->measured_ps = take_measured_ps(task, tx->measured_byte_ps);
    if (r->what_if.free_names >> task->name & 1) tx->measured_ps = MIN(tx->measured_ps, 0);
    tx->alone_ps = bytes * tx->config->byte_ps;
    tx->wire_bytes = bytes * tx->config->wire_ratio;
    tx->is_elastic = elasticity_of(r, tx)->sharing_cost > 0 && tx->measured_ps > tx->alone_ps;
    tx->has_passed = false;
    tx->load = tx->is_elastic ? 0 : bytes * tx->config->load_ratio / MAX(MAX(tx->measured_ps, tx->alone_ps), 1);
    load_ports(r, tx, 1);
    schedule(r, r->now_ps + MAX(tx->is_elastic ? tx->alone_ps : tx->measured_ps, 0), EVENT_SENDER_DUE, tx - r->senders);
}

// How much longer an elastic message needs, if its ports stay as they are.
static double time_left_ps(Replay *r, const Sender *tx) {
    double left_ps = 0;
    for (uint64_t hop = tx->first_hop; hop < tx->end_hop; hop++) {
        const Port *port = r->config.hops[hop].binds > 0 ? followed_port(r, hop) : NULL;
        if (!port) continue;
        double needs_ps = (tx->wire_bytes - (port->share_sum - r->marks[hop].share_sum)) / port_share(port);
        left_ps = MAX(left_ps, needs_ps);
    }
    return MIN(left_ps, tx->began_ps + tx->measured_ps - r->now_ps);
}

// Schedules the arrival and the acknowledgement of the message that has just left. A merged run takes at least as long
// as its steps need round their ring, each with its latency. A link that is slower than that hides those latencies.
static void end_message(Replay *r, const Sender *tx, const Task *task) {
    double early_ps = MIN(tx->measured_ps, 0) / task->merged / 2, has_latency = !r->what_if.latency_is_free;
    double one_way_ps = has_latency * MAX(tx->config->one_way_ps + early_ps, 0);
    double sending_ps = MIN(r->now_ps - tx->began_ps, task->step_ps * task->merged);
    double latencies_ps = has_latency * MAX(task->step_latency_ps + early_ps, 0) * task->merged;
    double steps_ps = task->lead ? (sending_ps + latencies_ps) / task->lead : 0;
    double arrival_ps = MAX(r->now_ps + one_way_ps, tx->began_ps + steps_ps);
    if (task->arrived.watcher_count) schedule(r, arrival_ps, EVENT_ARRIVED, task - r->tasks);
    schedule(r, arrival_ps + one_way_ps, EVENT_CONFIRMED, task - r->tasks);
}

// Returns when the sender's message should be looked at again, which is now if it has left.
static double pass_ports(Replay *r, Sender *tx, const Task *task) {
    double so_far_ps = r->now_ps - tx->began_ps, left_ps = tx->is_elastic ? time_left_ps(r, tx) : 0;
    double next_ps = r->now_ps + MIN(left_ps, MAX(LONGEST_LOOK * so_far_ps, 1));
    if (left_ps > PRECISION * so_far_ps && next_ps > r->now_ps) return next_ps;
    if (r->watch) watch_message(r, tx, task);
    load_ports(r, tx, -1);
    tx->has_passed = true;
    if (!tx->is_elastic) return r->now_ps;
    const Elasticity *e = elasticity_of(r, tx);
    double lost_ps = e->sharing_cost * (so_far_ps - tx->alone_ps) + e->kept * (tx->measured_ps - tx->alone_ps);
    return tx->began_ps + MIN(tx->alone_ps + lost_ps, tx->measured_ps);
}

static void sender_due(Replay *r, Sender *tx) {
    uint32_t number = tx->first;
    Posting *posting = &r->postings[number];
    double next_ps = tx->has_passed ? r->now_ps : pass_ports(r, tx, posting->task);
    if (next_ps > r->now_ps) {
        schedule(r, next_ps, EVENT_SENDER_DUE, tx - r->senders);
        return;
    }
    if (tx->is_elastic) r->what_if.saved_ps[tx - r->senders] += tx->began_ps + tx->measured_ps - r->now_ps;
    end_message(r, tx, posting->task);
    if (!--posting->runs) {
        tx->first = posting->next;
        posting->next = r->spare_posting;
        r->spare_posting = number;
    }
    if (tx->first) begin_message(r, tx);
}

static void post_message(Replay *r, Task *task) {
    Sender *tx = &r->senders[task->subject];
    if (tx->first && r->postings[tx->last].task == task) {
        r->postings[tx->last].runs++;
        return;
    }
    r->postings = with_room(r, r->postings, r->posting_count + 1, &r->posting_room, sizeof *r->postings);
    if (r->lacks_memory) return;
    uint32_t number = r->spare_posting ? r->spare_posting : (uint32_t)++r->posting_count;
    if (r->spare_posting) r->spare_posting = r->postings[number].next;
    r->postings[number] = (Posting){task, 1, 0};
    *(tx->first ? &r->postings[tx->last].next : &tx->first) = number;
    tx->last = number;
    if (tx->first == number) begin_message(r, tx);
}

// A port matters only to a watch, and to elastic messages.
static void reset_senders(Replay *r) {
    const ReplayConfig *c = &r->config;
    for (uint64_t at = 0; at < c->port_count; at++)
        r->ports[at] = (Port){.rate = r->what_if.port_rates[at], .is_followed = r->watch != NULL};
    for (Sender *tx = r->senders; tx < r->senders + c->connection_count; tx++) {
        tx->first = 0;
        if (!(elasticity_of(r, tx)->sharing_cost > 0) || r->what_if.free_names == UINT64_MAX) continue;
        for (uint64_t hop = tx->first_hop; hop < tx->end_hop; hop++) {
            Port *port = &r->ports[(size_t)c->hops[hop].port];
            port->is_followed |= c->hops[hop].binds > 0 && isfinite(port->rate);
        }
    }
    r->posting_count = r->spare_posting = 0;
}
