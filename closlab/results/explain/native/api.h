// What Python sees of the replay. cffi parses this file, so it has no preprocessor lines.
// Times are in picoseconds and rates in bytes a picosecond. replay.py fills the arrays of doubles.

// These three are as in the engine's jobs/api.h, and tasks.zip stores them so.
typedef struct StoredTask {
    uint64_t kind, subject, amount, times, start_ps;
} StoredTask;

typedef struct StoredWait {
    uint64_t task, on, need, per, lead, by_ack;
} StoredWait;

typedef struct Stretch {
    int64_t began_ps, ended_ps, busy_ps, runs;
} Stretch;

// One workload. Its tasks' subjects count from its own first connection and its own first GPU.
typedef struct Graph {
    const StoredTask *tasks;
    const StoredWait *waits;
    const uint32_t *tables, *task_names, *stretch_counts;
    const Stretch *stretches;
    uint64_t task_count, wait_count, table_count, stretch_count;
    uint64_t first_connection, connections, first_gpu, gpus;
    double start_ps;
} Graph;

// A port, or a bundle of ports, that carries the share `weight` of a connection's bytes.
typedef struct Hop {
    double port, weight;
    double binds;  // 0 if the bytes could as well take another port, so that this one sets no limit
} Hop;

typedef struct Connection {
    double hop_count;
    double wire_ratio, load_ratio;  // the bytes on the wire for a byte of payload, without and with resends
    double byte_ps;                 // for a byte of payload, alone on a sound path
    double guessed_byte_ps;         // the same as measured, for use if none of its messages has been acknowledged
    double one_way_ps;
} Connection;

typedef struct ReplayConfig {
    const Graph *graphs;
    const Connection *connections;
    const Hop *hops;          // connection by connection
    const double *gpu_hosts;  // for each workload's each GPU, a number that the same host has in all of them
    uint64_t graph_count, connection_count, hop_count, gpu_count, port_count;
} ReplayConfig;

enum GpuUse { GPUS_SHARED, GPUS_APART, GPUS_UNLIMITED };

// An elastic connection's messages take what their ports allow, and not what they took.
typedef struct Elasticity {
    double sharing_cost;  // the time that sharing the ports adds is multiplied by this; 0 if it isn't elastic
    double kept;          // this share of the time that a message lost in the run is added
} Elasticity;

// How a replay differs from the run.
typedef struct WhatIf {
    const double *port_rates;
    const Elasticity *connections;
    const double *gpu_paces;  // the time that each GPU takes for a unit of work, or 0 for what it took
    int gpu_use;
    uint64_t free_names;  // a bit for each name of tasks whose sending takes no time; the last stands for the rest
    int latency_is_free;  // and launches
    double *saved_ps;     // by connection: the time that its elastic messages took less is added here
} WhatIf;

// What a connection's messages met. In all but `lost_ps`, a message counts by the share of its time that was lost.
typedef struct Met {
    double lost_ps;
    double took_ps, alone_ps, wire_bytes;
    double from_ps, to_ps;
} Met;

// The same for a hop: the bytes that the port sent meanwhile, and the integral of the connections that it carried.
typedef struct HopMet {
    double bytes, sharers_ps;
} HopMet;

typedef struct GpuMet {
    double work_ps, took_ps;
} GpuMet;

// The arrays that a replay as measured fills. They start as zeros.
typedef struct Watch {
    Met *connections;
    HopMet *hops;
    GpuMet *gpus;
} Watch;

// When a workload's last task was over, and the mean of that time over the tasks that nothing waits for.
typedef struct Ends {
    double last_ps, mean_ps;
} Ends;

enum Verdict { REPLAYED, DAMAGED, NO_MEMORY };

typedef struct Replay Replay;

int replay_new(const ReplayConfig *, Replay **);  // the arrays must outlive it; free it whatever the verdict
uint64_t replay_runs(const Replay *);             // that one replay plays, which tells its cost
int replay_play(Replay *, const WhatIf *, const Watch *, Ends *by_graph);  // the watch may be NULL
// Leaves out of all later replays the runs that start after both this time and so many others.
int replay_shorten(Replay *, const WhatIf *, double time_ps, uint64_t runs, Ends *by_graph);
void replay_free(Replay *);
