// Tells when the rate of a congested connection has settled, from the bytes that reach its receiver.
//
// The rate is measured over spans that grow with the time for which the same connections have shared its ports. So
// sooner or later a span covers several cycles of whatever regulates it, however slow that is.
#include "fast_forward/state.h"

enum {
    SPANS_IN_STAY = 6,      // a span lasts this part of the time before it
    FEWEST_PACKETS = 1024,  // in a span
    CALM_TRUST = 16,        // it is skipped for so many times as long as it has been watched
    REGULATED_TRUST = 8,
};

// The spans' rates may differ by this share. For a regulated rate, their mean is then good to about 1%.
#define CALM_SPREAD 0.015
#define REGULATED_SPREAD 0.04
// They may differ by only this much if each is above the last, or each is below it.
#define TREND_SPREAD 0.003
// Each cut takes a share of the difference between two senders' rates away. So a regulated connection has forgotten
// how much of a link it began a span with once its cuts add up to this.
#define TURNOVER 1.0

static void begin_span(const Engine *e, Track *t) {
    t->stay.current = (Span){.began_ps = e->status.now_ps, .delivered_bytes = t->rx->delivered_bytes};
}

static inline void note_control_change(Track *t, double before, double after) {
    if (after > before) t->stay.current.rises += 1 - before / after;
    if (after < before) t->stay.current.falls += 1 - after / before;
}

static inline double span_rate(const Span *span) { return (double)span->delivered_bytes / (double)span->lasted_ps; }

static bool rates_agree(const Stay *stay) {
    double lowest = span_rate(stay->spans), highest = lowest;
    unsigned rises = 0;
    for (const Span *span = stay->spans + 1; span < stay->spans + SPANS; span++) {
        lowest = MIN(lowest, span_rate(span));
        highest = MAX(highest, span_rate(span));
        rises += span_rate(span) > span_rate(span - 1);
    }
    double spread = stay->is_regulated ? REGULATED_SPREAD : CALM_SPREAD;
    if (!rises || rises == SPANS - 1) spread = TREND_SPREAD;
    return lowest > 0 && highest - lowest <= spread * stay->rate;
}

static bool meets_queue(const Engine *e, const Track *t) {
    for (const Tally *tally = t->ports; tally; tally = tally->next) {
        const double *counts = tally->counts[LATELY];
        if (counts[DEPTH_BYTES] > counts[PACKETS] * e->config.longest_frame * SPARE_FRAMES / 2) return true;
    }
    return false;
}

// A queue that is still filling or draining delivers at a rate that will not last. Only pauses or a window can keep
// one at its depth, and without them it may be growing too slowly for the spans to show.
static bool queues_have_settled(const Engine *e, const Track *t) {
    const Span *spans = t->stay.spans;
    if (!t->stay.fills_buffer && !spans[SPANS - 1].was_gated && meets_queue(e, t)) return false;
    double before = (double)MAX(spans[0].most_in_flight, spans[1].most_in_flight);
    double after = (double)MAX(spans[2].most_in_flight, spans[3].most_in_flight);
    return distance(before, after) <= 2 + before / 20;
}

// `longest_run` is what plugin_state.c has found.
static bool has_settled(const Engine *e, Track *t, uint32_t longest_run) {
    Stay *stay = &t->stay;
    double bytes = 0, time_ps = 0;
    unsigned calm = 0, cycling = 0, paused = 0;
    for (const Span *span = stay->spans; span < stay->spans + SPANS; span++) {
        bytes += (double)span->delivered_bytes;
        time_ps += (double)span->lasted_ps;
        calm += span->rises + span->falls == 0;
        cycling += MIN(span->rises, span->falls) >= TURNOVER;
        paused += span->was_paused;
    }
    stay->rate = bytes / time_ps;
    stay->is_regulated = cycling == SPANS;
    stay->fills_buffer = paused;
    if (!rates_agree(stay) || (paused && paused < SPANS)) return false;
    if (calm == SPANS) return queues_have_settled(e, t) && (!t->has_packet_hooks || longest_run < SPANS - 1);
    // A timer that is set for later than a span has not shown yet what it does.
    uint64_t wake_ps = t->tx->pace.wake_ps;
    bool has_late_timer = wake_ps != NEVER && wake_ps > e->status.now_ps + stay->spans[SPANS - 1].lasted_ps;
    return stay->is_regulated && longest_run < SPANS && !has_late_timer;
}

static void end_span(const Engine *e, Track *t) {
    Stay *stay = &t->stay;
    Span span = stay->current;
    span.lasted_ps = e->status.now_ps - span.began_ps;
    span.delivered_bytes = t->rx->delivered_bytes - span.delivered_bytes;
    memmove(stay->spans, stay->spans + 1, (SPANS - 1) * sizeof span);
    stay->spans[SPANS - 1] = span;
    stay->watched_ps += span.lasted_ps;
    uint32_t longest_run = sample_plugins(e, t->tx, &stay->words, false);
    stay->is_steady = ++stay->span_count >= SPANS && has_settled(e, t, longest_run);
}

// Is called at the end of each batch. `is_whole` says whether the batch's footprint was.
static void watch_rate(const Engine *e, Track *t, bool is_whole) {
    Stay *stay = &t->stay;
    if (MAX(neighbours_changed_ps(t) + 1, quiet_from_ps(e, t)) > stay->began_ps) {
        stay->began_ps = e->status.now_ps;
        stay->watched_ps = 0;
        forget_spans(t);
    }
    if (!is_whole) forget_spans(t);
    const Span *span = &stay->current;
    if (span->began_ps == NEVER) {
        fade_counts(t, 0);
        begin_span(e, t);
    } else if (span->sent >= FEWEST_PACKETS && e->status.now_ps - span->began_ps >= stay->watched_ps / SPANS_IN_STAY) {
        end_span(e, t);
        fade_counts(t, 0.6);
        begin_span(e, t);
    }
}

// The bytes that a connection may skip before its packets are played again, if a plug-in or a random number could
// change its rate unseen. What goes unnoticed for a hundredth of a flow can change its time by about as much.
static double unseen_change_bytes(const Track *t) {
    const FlowConfig *config = &t->rx->qp.config;
    double bytes = (double)config->bytes;
    if (config->duration_ps) bytes = MIN(bytes, t->played_rate * (double)config->duration_ps);
    return MAX(bytes / 100, 8 * (double)t->batch.size * t->packet_bytes);
}

// Until when a steady connection may be skipped. It wakes ahead of the next news, in time to fill its queues again.
static uint64_t steady_until_ps(Engine *e, const Track *t) {
    const Stay *stay = &t->stay;
    double trusted_ps = (double)stay->watched_ps * (stay->is_regulated ? REGULATED_TRUST : CALM_TRUST);
    if (t->has_packet_hooks && !stay->is_regulated) trusted_ps = MIN(trusted_ps, unseen_change_bytes(t) / stay->rate);
    double refill_ps = 2 * (double)stay->spans[SPANS - 1].lasted_ps;
    return after_ps(e, MIN(trusted_ps, (double)(next_news_ps(e) - e->status.now_ps) - refill_ps));
}
