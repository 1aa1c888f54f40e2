// RCCC alone: Ultra Ethernet's credits from the receiver. rccc.h has the rules.
//
// Credits see only the receiver's link. So on an oversubscribed fabric, each pacer also slows down for marks and for
// packets that were trimmed before the last hop. The constants are uet-htsim's.
#include "rccc.h"

NEEDS(credits);
SETTING(LEAST_SHARE, share, "auto", "1%");  // of its rate that a pacer keeps: 90% over the oversubscription, or all
SETTING(PERIOD, time, "auto", "1ns");       // the mean time between changes of that rate: 1.5 `rtt`

#define TOLERATED_MARKS 0.3       // as a share of the packets
#define STEP 0.01                 // of the rate
enum { ROUNDS_TO_RECOVER = 32 };  // after so many without a packet, the rate is full and the marks are forgotten

typedef struct __attribute__((may_alias)) Throttle {
    Pacer pacer;  // first, where rccc.h has it
    double mean_marked;
    uint64_t round_end_ps;
    uint64_t random;
    uint32_t whole, marked, trimmed, trimmed_early;  // packets in this round; early is before the last hop
    uint32_t calm_rounds;                            // since the last cut
} Throttle;

static const char *configure(NicSetup *setup) {
    double least = setup->oversubscription > 1 ? 0.9 / setup->oversubscription : 1;
    set_auto(&setup->settings[LEAST_SHARE], least > STEP ? least : STEP);
    set_auto(&setup->settings[PERIOD], 1.5 * setup->rtt_ps);
    return NULL;
}

// ---- The sender

static void on_start(Pace *pace, uint64_t now_ps) { rccc_start(pace); }
static void on_ack(Pace *pace, uint64_t now_ps, const Ack *ack) { rccc_on_answer(pace); }

static void on_loss(Pace *pace, uint64_t now_ps, const LostPackets *lost) {
    if (lost->trimmed) rccc_on_answer(pace);
}

// ---- The receiver

static void end_round(Throttle *t, double least_share) {
    double share = 1 - t->pacer.held_back;
    t->mean_marked = (t->mean_marked + (t->whole ? (double)t->marked / t->whole : 0)) / 2;
    if (t->trimmed_early) share -= (double)t->trimmed_early / (t->whole + t->trimmed);
    if (t->mean_marked > TOLERATED_MARKS) share *= 1 - (t->mean_marked - TOLERATED_MARKS) / 2;
    if (t->trimmed_early || t->mean_marked > TOLERATED_MARKS) {
        t->calm_rounds = 0;
    } else {
        share += t->marked ? STEP : STEP * (1u << t->calm_rounds);
        if (t->calm_rounds < 7) t->calm_rounds++;  // from there on, one step reaches the full rate
    }
    t->pacer.held_back = 1 - (share < least_share ? least_share : share > 1 ? 1 : share);
    t->whole = t->marked = t->trimmed = t->trimmed_early = 0;
}

// Ends the rounds that are over. Their lengths vary by a quarter, so that the receivers don't act in step.
static Throttle *throttle_at(Inflow *inflow, uint64_t now_ps) {
    Throttle *t = (Throttle *)inflow->nic_state;
    if (!t->random) t->random = (now_ps ^ (uint64_t)inflow->sender << 32) | 1;
    for (int rounds = 0; t->round_end_ps <= now_ps; rounds++) {
        end_round(t, inflow->settings[LEAST_SHARE]);
        t->random = t->random * 6364136223846793005u + 1442695040888963407u;  // Knuth's MMIX generator
        if (rounds == ROUNDS_TO_RECOVER) t->round_end_ps = now_ps;
        t->round_end_ps += (uint64_t)(inflow->settings[PERIOD] * (0.75 + (double)(t->random >> 48) / (2 << 16)));
    }
    return t;
}

static void on_data(Inflow *inflow, uint64_t now_ps, const IncomingPacket *packet) {
    Throttle *t = throttle_at(inflow, now_ps);
    t->whole += packet->payload_bytes > 0;
    t->marked += packet->payload_bytes && packet->marked;
    t->trimmed += packet->trimmed;
    t->trimmed_early += packet->trimmed && !packet->on_last_hop;
    rccc_on_data(inflow, now_ps, packet);
}

static void on_receiver_timer(Inflow *inflow, uint64_t now_ps) {
    throttle_at(inflow, now_ps);
    rccc_on_pacer(inflow, now_ps);
}

const CongestionControl control = {
    .configure = configure,
    .on_start = on_start,
    .on_ack = on_ack,
    .on_loss = on_loss,
    .on_feedback = rccc_on_credit,
    .wanted_credit = rccc_wanted_credit,
    .on_data = on_data,
    .on_receiver_timer = on_receiver_timer,
    .on_close = rccc_on_close,
};
