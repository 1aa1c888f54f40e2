// What Python sees of jobs and triggers. cffi parses this file, so it has no preprocessor lines.

enum TaskKind { TASK_SEND, TASK_COMPUTE, TASK_DELAY, TASK_LAUNCH };

// One row of a connection matrix with triggers (triggers.c). These are numbered from 1, and 0 stands for none.
typedef struct TriggerConfig {
    uint32_t first_flow, pairs;       // its queue pairs, which directly follow those of the row before
    uint32_t row, rows, triggers;     // its place, and the whole matrix's counts
    uint32_t waits_for, activations;  // it starts when that trigger has been activated this often
    uint32_t on_sent, on_received;    // the triggers that its last acknowledgement and its last byte activate
} TriggerConfig;

// workloads/tasks.py fills arrays of these two, and explains them.
typedef struct TaskConfig {
    uint64_t kind;
    uint64_t subject;  // the connection of a message
    uint64_t amount;   // bytes or picoseconds, of all its runs
    uint64_t times, start_ps;
} TaskConfig;

typedef struct WaitConfig {
    uint64_t task, on, need, per, lead;
    uint64_t by_ack;  // else a message counts when it has arrived
} WaitConfig;

typedef struct JobConfig {
    const TaskConfig *tasks;
    const WaitConfig *waits;
    uint64_t task_count, wait_count;
    const uint32_t *tables;                   // of the waits whose `need` is 0; they are read while the job runs
    const uint32_t *task_nodes;               // the host that runs each task
    const double *gpu_speeds;                 // by node, as shares of the full speed
    const uint64_t *latencies_ps;             // by connection: what a message and its ACK take besides the sending
    uint32_t first_flow, flows, connections;  // a connection is the `pairs` of one flow, which are in a row
    uint64_t start_ps;
} JobConfig;

typedef struct TaskResult {
    uint64_t began_ps, ended_ps;  // UINT64_MAX until then
} TaskResult;

// Some runs of one task in a row (history.c). For a computation, `busy_ps` is their time on the GPU. For messages it is
// their time of sending: until each one's ACK, from its posting plus the connection's latency, or from the ACK before.
// That is below 0 if a short message or a short path beats the latency.
typedef struct Stretch {
    uint64_t began_ps, ended_ps;
    int64_t busy_ps;
    uint64_t runs;
} Stretch;

typedef struct JobResult {
    uint64_t end_ps;
    uint64_t path_work_ps, path_wait_ps;  // of its critical path; workloads/tasks.py explains them
    const TaskResult *spans;
    uint32_t failed_flow;
    uint8_t outcome;
} JobResult;

typedef struct Job Job;

Job *job_add(Engine *, const JobConfig *);                          // after its flows
JobResult job_result(const Job *);                                  // as it stands now, from all its hosts
uint64_t job_count_stretches(const Job *, uint32_t *by_task);       // returns their sum
void job_copy_stretches(const Job *, uint64_t zero_ps, Stretch *);  // task by task, with times from `zero_ps`
void triggers_add(Engine *, const TriggerConfig *);                 // after its flows, and before the engine next runs

// The calls that allocate, in the form that sim/out_of_memory.h describes.
Job *try_job_add(Engine *, const JobConfig *);
