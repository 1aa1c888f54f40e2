// What the rest of the engine tells fast-forward. It calls these only while `Engine.fast_forward` is set.
#pragma once

typedef struct FastForward FastForward;

static APART void fast_forward_on_start(Engine *, Sender *);
static bool fast_forward_follows(const Engine *, const QueuePair *);  // any queue pair of the same flow
static APART void fast_forward_on_post(Engine *, Sender *);
static APART void fast_forward_before_control(Engine *, Sender *);  // its control's timer or CNP hook will be called
static APART void fast_forward_on_pace(Engine *, Sender *);         // its congestion control has been called
static APART void fast_forward_on_close(Engine *, QueuePair *);
static APART void fast_forward_on_nic_frame(Engine *, Port *, unsigned queue, Packet *);
// Takes the place of `queue_pair_receive`.
static APART void fast_forward_receive(Engine *, QueuePair *, Packet *);
static COLD void fast_forward_before_rewiring(Engine *);  // a link, or a host's choice among its links, will change
static COLD void fast_forward_on_attach(Engine *, Node *);
static APART uint64_t skipped_depth_bytes(const Engine *, const Port *, unsigned queue);
static void fast_forward_free(Engine *);
