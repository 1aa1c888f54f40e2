// RCCC, Ultra Ethernet's credits from the receiver, as in the consortium's simulator uet-htsim at 40ccb05.
//
// A sender starts on credit that nobody gave it, and from the first answer on sends only what is granted. Each link of
// a NIC has one pacer for all that it receives, which grants at nearly the link's rate. All sizes are bytes on the
// wire.
#pragma once

#include "congestion.h"

#define PACER_SHARE 0.99  // of the link's rate
enum { QUANTUM_BYTES = 16384 };

static double rccc_most_bytes(double line_bps, double rtt_ps) { return 1.5 * line_bps * rtt_ps / 8e12; }

// ---- The sender, whose only state is whether it has heard from the receiver

static void rccc_start(Pace *pace) { pace->credit_bytes = rccc_most_bytes(pace->line_bps, pace->rtt_ps); }

static void rccc_on_answer(Pace *pace) {
    if (!pace->state[0] && pace->credit_bytes > 0) pace->credit_bytes = 0;
    pace->state[0] = true;
}

static void rccc_on_credit(Pace *pace, uint64_t now_ps, uint32_t bytes) {
    double most_bytes = rccc_most_bytes(pace->line_bps, pace->rtt_ps);
    rccc_on_answer(pace);
    pace->credit_bytes = pace->credit_bytes + bytes < most_bytes ? pace->credit_bytes + bytes : most_bytes;
}

static double rccc_wanted_credit(const Pace *pace, const Backlog *backlog) {
    double most_bytes = rccc_most_bytes(pace->line_bps, pace->rtt_ps);
    if (pace->window_bytes > 0 && pace->window_bytes + pace->packet_bytes < most_bytes)
        most_bytes = pace->window_bytes + pace->packet_bytes;
    double wanted = (double)backlog->wire_bytes < most_bytes ? (double)backlog->wire_bytes : most_bytes;
    double share = (wanted - pace->credit_bytes) / (backlog->waiting_flows ? backlog->waiting_flows : 1);
    return !pace->state[0] && backlog->wire_bytes && share < pace->packet_bytes ? pace->packet_bytes : share;
}

// ---- The receiver

// The pacer serves the connections that are owed credit. While there are none, it gives the others some in advance.
enum Round { OWED, IN_ADVANCE, ROUNDS };

typedef struct __attribute__((may_alias)) Account {
    double owed_bytes;  // below 0 for credit in advance
    Inflow *next[ROUNDS];
    bool is_listed[ROUNDS];
    bool is_closed;
} Account;

typedef struct __attribute__((may_alias)) Pacer {
    Inflow *first[ROUNDS], *last[ROUNDS];
    Inflow *timekeeper;  // the connection whose timer the pacer uses; NULL while it rests
    uint64_t free_ps;    // when it may grant again
    double held_back;    // the share of its rate that it doesn't use
} Pacer;

static Account *account_of(Inflow *inflow) { return (Account *)inflow->state; }

static bool belongs_in(Inflow *inflow, enum Round round) {
    const Account *account = account_of(inflow);
    double least_bytes = round == OWED ? 0 : -rccc_most_bytes(inflow->line_bps, inflow->rtt_ps);
    return !account->is_closed && account->owed_bytes > least_bytes;
}

static void enlist(Pacer *pacer, Inflow *inflow) {
    Account *account = account_of(inflow);
    enum Round round = belongs_in(inflow, OWED) ? OWED : IN_ADVANCE;
    if (account->is_listed[round] || !belongs_in(inflow, round)) return;
    account->is_listed[round] = true;
    account->next[round] = NULL;
    *(pacer->first[round] ? &account_of(pacer->last[round])->next[round] : &pacer->first[round]) = inflow;
    pacer->last[round] = inflow;
}

// Takes the connection whose turn it is off its list, or returns NULL. A list may hold some that no longer belong.
static Inflow *take_next(Pacer *pacer) {
    for (enum Round round = OWED; round < ROUNDS; round++)
        for (Inflow *inflow; (inflow = pacer->first[round]);) {
            pacer->first[round] = account_of(inflow)->next[round];
            account_of(inflow)->is_listed[round] = false;
            if (belongs_in(inflow, round)) return inflow;
            enlist(pacer, inflow);
        }
    return NULL;
}

static void rccc_on_data(Inflow *inflow, uint64_t now_ps, const IncomingPacket *packet) {
    Pacer *pacer = (Pacer *)inflow->nic_state;
    account_of(inflow)->owed_bytes = (double)packet->wanted_bytes;
    enlist(pacer, inflow);
    if (pacer->timekeeper) return;
    pacer->timekeeper = inflow;
    inflow->wake_ps = pacer->free_ps;
}

static void rccc_on_pacer(Inflow *timekeeper, uint64_t now_ps) {
    Pacer *pacer = (Pacer *)timekeeper->nic_state;
    Inflow *inflow = take_next(pacer);
    if (!inflow) {
        pacer->timekeeper = NULL;
        return;
    }
    Account *account = account_of(inflow);
    double bytes = account->owed_bytes > 0 && account->owed_bytes < QUANTUM_BYTES ? account->owed_bytes : QUANTUM_BYTES;
    account->owed_bytes -= bytes;
    enlist(pacer, inflow);
    pacer->free_ps = now_ps + (uint64_t)(bytes * 8e12 / (PACER_SHARE * (1 - pacer->held_back) * inflow->line_bps));
    timekeeper->wake_ps = pacer->free_ps;
    inflow->send_feedback(inflow, (uint32_t)bytes);
}

static void rccc_on_close(Inflow *inflow, uint64_t now_ps) {
    Pacer *pacer = (Pacer *)inflow->nic_state;
    account_of(inflow)->is_closed = true;
    if (pacer->timekeeper != inflow) return;
    Inflow *heir = pacer->timekeeper = take_next(pacer);
    if (!heir) return;
    enlist(pacer, heir);
    heir->wake_ps = pacer->free_ps;
    heir->send_feedback(heir, 0);  // which grants nothing, and has its timer set
}
