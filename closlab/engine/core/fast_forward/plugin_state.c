// Tells whether the state of a sender's plug-ins is still moving, without knowing what it means.
//
// The state is sampled as 64-bit words. A word that keeps going one way, such as a count of bytes, may be heading for a
// threshold that skipped packets would never reach. A word that follows the clock is harmless, as the clock goes on.
// If the plug-in is called for each packet, each word's lower half is followed too, since it may be a count of its own.
#include "fast_forward/state.h"

enum {
    SAMPLES_TO_REST = 16,  // a word that has not changed for so many has stopped
    TURNS_OF_NOISE = 4,    // one that has changed direction so often without any effect is noise,
    RUN_OF_NOISE = 8,      // unless it then goes one way so many times
};

typedef struct Sampling {
    uint64_t now_ps, interval_ps;
    Word *next;
    bool takes_halves, was_calm;
    uint32_t longest_run;
} Sampling;

static bool follows_clock(const Sampling *sampling, uint64_t before, uint64_t value) {
    double interval_ps = (double)sampling->interval_ps;
    return value > before && (double)(value - before) >= interval_ps / 4 &&
           distance((double)value, (double)sampling->now_ps) <= 4 * interval_ps;
}

static void sample_word(Sampling *sampling, uint64_t value, bool is_time) {
    Word *word = sampling->next++;
    if (value == word->value) word->quiet = MIN(word->quiet + 1, SAMPLES_TO_REST);
    else {
        int32_t step = value > word->value ? 1 : -1;
        word->turns = MIN(word->turns + (step * word->run < 0), TURNS_OF_NOISE);
        word->run = step * word->run > 0 ? word->run + step : step;
        if (is_time) word->run = 0;
        word->value = value;
        word->quiet = 0;
    }
    if (!sampling->was_calm) word->turns = 0;
    if (word->turns == TURNS_OF_NOISE && abs(word->run) < RUN_OF_NOISE) return;
    if (word->quiet < SAMPLES_TO_REST) sampling->longest_run = MAX(sampling->longest_run, (uint32_t)abs(word->run));
}

static void sample_memory(Sampling *sampling, const void *memory, size_t bytes) {
    for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
        uint64_t value = 0;
        memcpy(&value, (const char *)memory + at, MIN(bytes - at, sizeof value));
        bool is_time = follows_clock(sampling, sampling->next->value, value);
        sample_word(sampling, value, is_time);
        if (sampling->takes_halves) sample_word(sampling, (uint32_t)value, is_time);
    }
}

// Takes a sample, and returns the most changes in a row that any word that is not at rest has made in one direction.
// `was_calm` says that the connection has met no congestion since the last sample, and that its pace is unchanged.
static uint32_t sample_plugins(const Engine *e, const Sender *tx, Words *words, bool was_calm) {
    size_t control_bytes = control_of(&tx->qp)->memory_bytes,
           paths_bytes = tx->paths ? paths_of(&tx->qp)->memory_bytes : 0;
    size_t all_bytes = sizeof tx->pace.state + control_bytes + (tx->paths ? sizeof tx->paths->state : 0) + paths_bytes;
    bool takes_halves = has_packet_hooks(tx->qp.config.nic);
    size_t count = (all_bytes / sizeof(uint64_t) + 2) << takes_halves;
    if (!words->words) words->words = zeroed(count, sizeof(Word));
    Sampling sampling = {
        e->status.now_ps, e->status.now_ps - words->sampled_ps, words->words, takes_halves, was_calm, 0};
    sample_memory(&sampling, tx->pace.state, sizeof tx->pace.state);
    sample_memory(&sampling, tx->pace.memory, control_bytes);
    if (tx->paths) {
        sample_memory(&sampling, tx->paths->state, sizeof tx->paths->state);
        sample_memory(&sampling, tx->paths->memory, paths_bytes);
    }
    words->sampled_ps = e->status.now_ps;
    if (words->samples++) return sampling.longest_run;
    for (Word *word = words->words; word < words->words + count; word++) word->run = 0;  // it has no change yet
    return 0;
}
