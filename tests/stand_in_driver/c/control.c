/* What __init__.py calls to make a machine, switch its quirks and read its counts of calls.
 * Each function maps the state file only while it runs, so one process can control many machines. */
#include "state.h"

static void unmap_state(void) {
    munmap(state, sizeof *state);
    state = NULL;
}

/* Describes a GPU (slice -1) or one of the halves that it has while MIG is on. */
static void describe(int gpu, int slice, u64 bytes, const unsigned char (*uuids)[16]) {
    Device *d = slice < 0 ? &state->devices[gpu] : slice_of(gpu, slice);
    d->gpu = gpu;
    d->slice = slice;
    d->reserved = slice < 0 ? RESERVED : 0;
    d->total = slice < 0 ? bytes : (bytes - RESERVED) / MIB / 2 * MIB;
    memcpy(d->uuid, uuids[id(d)], 16);
}

/* Fills an empty file with an idle machine. Like the functions below, it returns 0 or an errno. */
int create_machine(const char *path, int gpus, const u64 *bytes, const unsigned char (*uuids)[16],
                   int count_calls) {
    const ns past = 300 * TICK; /* so that the sample rings start full */
    FAIL_IF(truncate(path, sizeof *state) || !map_state(path), errno);
    state->gpus = gpus;
    state->count_calls = count_calls;
    state->epoch = read_clock(CLOCK_MONOTONIC) - past;
    state->wall_epoch = read_clock(CLOCK_REALTIME) - past;
    for (int gpu = 0; gpu < gpus; gpu++) {
        for (int slice = -1; slice < 2; slice++) {
            describe(gpu, slice, bytes[gpu], uuids);
        }
    }

    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    int error = pthread_mutex_init(&state->mutex, &attributes);
    unmap_state();
    return error;
}

int switch_quirk(const char *path, int quirk, int on, double value) {
    FAIL_IF(!map_state(path), errno);
    if (on) {
        state->quirks[quirk].value = value;
        state->quirks[quirk].since = now();
    }
    state->quirks[quirk].on = on; /* last, since readers take no lock */
    unmap_state();
    return 0;
}

/* One row of the table of NVML calls. Past the last row, the name is empty. */
int read_call_count(const char *path, int row, char name[static 64], u64 *count) {
    FAIL_IF(!map_state(path), errno);
    strcpy(name, row < CALLS ? state->calls[row].name : "");
    *count = row < CALLS ? state->calls[row].count : 0;
    unmap_state();
    return 0;
}
