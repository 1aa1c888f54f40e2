// A connection's footprint: what each of its data packets costs at every queue and counter, with its replies.
//
// Packets are on their way when the counting starts and ends, so the counts along a path differ a little. Only the
// ratios within one node are used, and those are multiplied along the paths.
#include "fast_forward/state.h"

enum { LONGEST_PATH = 32 };

// Finds a tally by the queue or counter that it is for. A new one has no track yet.
static inline Tally *tally_at(Track *t, const void *place, bool is_reply) {
    return map_record(&t->tallies, (uintptr_t)place | is_reply, sizeof(Tally));
}

static COLD void tally_add(Track *t, Tally **list, Tally *tally, Tally contents) {
    while (*list) list = &(*list)->next;
    *list = tally;
    *tally = contents;
    tally->track = t;
}

// `node` is the switch whose P4 program has the counter, or NULL for one of the receiver's own counts.
static void tally_counter(Track *t, const Node *node, uint64_t *counter, bool is_reply, double packets, double bytes) {
    Tally *tally = tally_at(t, counter, is_reply);
    if (!tally->track) tally_add(t, &t->counters, tally, (Tally){.counter = counter, .is_reply = is_reply});
    tally->node = node;  // a freed table entry's memory may have gone to another switch
    tally->counts[IN_BATCH][PACKETS] += packets;
    tally->counts[IN_BATCH][BYTES] += bytes;
}

// The packets that left one node in one direction.
typedef struct Exits {
    double packets, fewest, most;
    unsigned queues;
} Exits;

static Exits exits_of(const Track *t, const Node *node, bool is_reply, enum Period period) {
    Exits exits = {0};
    for (const Tally *tally = t->ports; tally; tally = tally->next) {
        double packets = tally->counts[period][PACKETS];
        if (tally->node != node || tally->is_reply != is_reply || !tally->is_used || !(packets > 0)) continue;
        exits.fewest = exits.queues++ ? MIN(exits.fewest, packets) : packets;
        exits.most = MAX(exits.most, packets);
        exits.packets += packets;
    }
    return exits;
}

// A split that is even as far as the counts can tell is taken to be exactly even. Otherwise its noise would look like
// an overload of some ports.
static double split_of(const Tally *tally, enum Period period) {
    double packets = tally->counts[period][PACKETS];
    if (!tally->is_used || !(packets > 0)) return 0;
    Exits exits = exits_of(tally->track, tally->node, tally->is_reply, period);
    double mean = exits.packets / exits.queues, spread = exits.most - exits.fewest;
    bool is_even = spread <= 4 + mean / 8 || (tally->track->meets_chance && spread * spread <= 36 * mean);
    return is_even ? 1.0 / exits.queues : packets / exits.packets;
}

// By how many packets two counts along a path may differ, only because of the frames that were on their way.
static inline double count_slack(const Track *t) { return t->has_had_trains ? 2 * LONGEST_TRAIN : 2; }

static double replies_each(const Track *t, enum Period period) {
    double replies = exits_of(t, t->rx->qp.host, true, period).packets, received = t->received[period];
    double usual = 1.0 / t->tx->qp.config.nic->ack_every;
    if (!(received > 0)) return 0;
    return distance(replies, usual * received) <= count_slack(t) ? usual : replies / received;
}

// How many packets reach a node for each data packet that is sent.
static double arrivals_at(const Track *t, const Node *node, bool is_reply) {
    double arrivals = 0;
    for (const Tally *tally = t->ports; tally; tally = tally->next)
        if (tally->peer == node && tally->is_reply == is_reply) arrivals += tally->each[PACKETS];
    return arrivals;
}

static void follow_paths(Track *t, double replies) {
    bool has_changed = true;
    for (unsigned pass = 0; has_changed && pass < LONGEST_PATH; pass++) {
        has_changed = false;
        for (Tally *tally = t->ports; tally; tally = tally->next) {
            double sent = tally->is_reply ? replies : 1;
            double packets =
                tally->split * (tally->load->on_host ? sent : arrivals_at(t, tally->node, tally->is_reply));
            has_changed |= packets != tally->each[PACKETS];
            tally->each[PACKETS] = packets;
        }
    }
}

// Gives a tally's other quantities the same ratio to its packets that they had in the counts.
static void scale_quantities(Tally *tally, enum Period period) {
    const double *counts = tally->counts[period];
    for (unsigned quantity = PACKETS + 1; quantity < QUANTITIES; quantity++)
        tally->each[quantity] = counts[PACKETS] > 0 ? tally->each[PACKETS] * (counts[quantity] / counts[PACKETS]) : 0;
}

static void learn_counter(const Track *t, Tally *tally, enum Period period) {
    double passed = tally->node ? exits_of(t, tally->node, tally->is_reply, period).packets : t->received[period];
    double arrivals = tally->node ? arrivals_at(t, tally->node, tally->is_reply) : 1;
    double counted = tally->counts[period][PACKETS];
    // A switch may count a packet in ingress that has not left it yet.
    bool counts_all = counted > count_slack(t) && distance(counted, passed) <= count_slack(t);
    tally->each[PACKETS] = passed > 0 ? arrivals * (counts_all ? 1 : counted / passed) : 0;
    scale_quantities(tally, period);
}

// The bytes of link time that a tally's packets take for each data packet.
static double wire_bytes_each(const Track *t, const Tally *tally) {
    double udp_bytes = tally->is_reply ? 0 : t->packet_bytes + t->udp_overhead;
    return tally->each[BYTES] + tally->each[PACKETS] * (udp_bytes + WIRE_OVERHEAD);
}

// Works out the footprint from the counts of a period. Returns whether it accounts for every packet from one end to the
// other, over links that lose nothing. It doesn't if a switch copies the packets, or wraps them in other headers.
static bool learn_footprint(Engine *e, Track *t, enum Period period) {
    credit(e, t);
    bool is_lossless = true;
    for (Tally *tally = t->ports; tally; tally = tally->next) tally->split = split_of(tally, period);
    double replies = replies_each(t, period);
    follow_paths(t, replies);
    for (Tally *tally = t->ports; tally; tally = tally->next) {
        const Port *port = tally->load->port;
        scale_quantities(tally, period);
        tally->byte_ps = wire_bytes_each(t, tally) * link_byte_ps(port) / t->packet_bytes;
        is_lossless &= !tally->is_used || (port->link.up && !port->link.loss);
    }
    for (Tally *tally = t->counters; tally; tally = tally->next) learn_counter(t, tally, period);
    if (t->mode != MODE_IDLE) track_update_loads(e, t);
    return is_lossless && distance(arrivals_at(t, t->rx->qp.host, false), 1) < 1e-9 &&
           distance(arrivals_at(t, t->tx->qp.host, true), replies) < 1e-9;
}

static bool takes_one_path(const Track *t) {
    for (const Tally *tally = t->ports; tally; tally = tally->next)
        if (carries_data(tally) && tally->each[PACKETS] != 1) return false;
    return true;
}

// Adds the batch's counts to the recent ones, and forgets the ports that the batch did not use.
static void close_counts(Engine *e, Track *t) {
    Tally *lists[] = {t->ports, t->counters};
    for (unsigned list = 0; list < 2; list++)
        for (Tally *tally = lists[list]; tally; tally = tally->next) {
            if (tally->is_used && !(tally->counts[IN_BATCH][PACKETS] > 0)) tally_set_used(e, tally, false);
            for (unsigned quantity = 0; quantity < QUANTITIES; quantity++) {
                tally->counts[LATELY][quantity] += tally->counts[IN_BATCH][quantity];
                tally->counts[IN_BATCH][quantity] = 0;
            }
        }
    t->received[LATELY] += t->received[IN_BATCH];
    t->received[IN_BATCH] = 0;
}

static void fade_counts(Track *t, double factor) {
    Tally *lists[] = {t->ports, t->counters};
    for (unsigned list = 0; list < 2; list++)
        for (Tally *tally = lists[list]; tally; tally = tally->next)
            for (unsigned quantity = 0; quantity < QUANTITIES; quantity++) tally->counts[LATELY][quantity] *= factor;
    t->received[LATELY] *= factor;
}

// Frees the tallies of a connection that has ended, which are most of its track's memory.
static void forget_footprint(Engine *e, Track *t) {
    credit(e, t);
    for (const Tally *tally = t->ports; tally; tally = tally->next)
        memset(tally->load->recent, 0, sizeof tally->load->recent);
    map_free(&t->tallies);
    t->tallies = (Map){0};
    t->ports = t->counters = NULL;
    t->last_uplink = NULL;
}

// From when on no link has changed, and no switch on the connection's paths has had its state moved.
static inline uint64_t quiet_from_ps(const Engine *e, const Track *t) {
    uint64_t quiet_ps = e->fast_forward->quiet_from_ps;
    for (const Tally *tally = t->ports; tally; tally = tally->next)
        if (tally->is_used) quiet_ps = MAX(quiet_ps, tally->load->watch->quiet_from_ps);
    return quiet_ps;
}

// When a connection last started or stopped sending on one of the ports of this one's data.
static uint64_t neighbours_changed_ps(const Track *t) {
    uint64_t changed_ps = 0;
    for (const Tally *tally = t->ports; tally; tally = tally->next)
        if (carries_data(tally)) changed_ps = MAX(changed_ps, tally->load->changed_ps);
    return changed_ps;
}
