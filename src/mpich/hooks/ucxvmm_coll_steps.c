/* Carries out the library's plan for a collective with MPICH's sends, receives and copies. */
#include "ucxvmm_coll.h"

struct place {
    intptr_t address; /* or an offset into the scratch */
    MPI_Aint count;
    MPI_Datatype type;
    bool in_scratch;
};

struct step {
    ucxvmm_step planned;
    struct place from;
    struct place to;
    MPIR_Request* request;
};

struct planned {
    struct task task;
    MPIR_Comm* comm;
    int tag;
    MPIDI_UCXVMM_failure failure;
    MPI_Op op;
    MPI_Datatype number;

    ucxvmm_buffer near; /* where the scratch belongs, if on a GPU */
    bool on_gpu;
    MPI_Aint scratch_bytes;
    ucxvmm_scratch scratch;

    size_t count;
    size_t started;
    size_t finished;
    struct step steps[];
};

static struct place block_of(const struct blocks* blocks, int index) {
    struct place place = {(intptr_t)blocks->address, MPIDI_UCXVMM_block_count(blocks, index),
                          MPIDI_UCXVMM_block_type(blocks, index), false};
    if (place.count == 0) {
        return (struct place){0, 0, MPIDI_UCXVMM_BYTE, false};
    }
    MPI_Aint unit = 1;
    if (!blocks->types) {
        MPIR_Datatype_get_extent_macro(place.type, unit);
    }
    place.address +=
        unit * (blocks->displacements ? blocks->displacements[index] : index * place.count);
    return place;
}

static struct place place_of(ucxvmm_slice slice, const struct collective* collective) {
    const bool input = slice.area == UCXVMM_INPUT || slice.area == UCXVMM_INPUT_BLOCK;
    const struct blocks* blocks = input && collective->input.address != MPI_IN_PLACE
                                      ? &collective->input
                                      : &collective->output;
    if (slice.bytes == 0 || slice.area == UCXVMM_SCRATCH) {
        return (struct place){slice.at, slice.bytes, MPIDI_UCXVMM_BYTE, true};
    }
    if (slice.area == UCXVMM_INPUT_BLOCK || slice.area == UCXVMM_OUTPUT_BLOCK) {
        return block_of(blocks, (int)slice.at);
    }
    MPI_Aint first = 0;
    MPIR_Datatype_get_true_lb(blocks->type, &first);
    return (struct place){(intptr_t)blocks->address + first + slice.at, slice.bytes,
                          MPIDI_UCXVMM_BYTE, false};
}

static void* address_of(const struct planned* self, struct place place) {
    return (void*)(place.address + (place.in_scratch ? (intptr_t)self->scratch.data : 0));
}

static void note(struct planned* self, int error) {
    if (error && !self->task.error) {
        self->task.error = error;
        self->failure = MPIR_ERR_OTHER;
    }
}

static int reduce(const struct planned* self, const struct step* step) {
    const void* first = address_of(self, step->from);
    void* result = address_of(self, step->to);
    const char* others = self->scratch.data;
    ucxvmm_arithmetic how;
    MPIDI_UCXVMM_arithmetic(self->op, self->number, &how);
    const MPI_Aint count = step->to.count / how.size;
    const ucxvmm_operands operands = {first == result ? NULL : first, others, step->planned.parts,
                                      step->planned.spacing};
    bool done = false;
    int error = MPIDI_UCXVMM_reduce_on_gpu(result, count, self->number, how, operands, &done);
    if (!error && !done && operands.first) {
        error = MPIDI_UCXVMM_copy(first, count, self->number, result, count, self->number);
    }
    for (int part = 0; part < operands.parts && !error && !done; ++part) {
        error = MPIDI_UCXVMM_reduce(others + part * operands.spacing, result, count, self->number,
                                    self->op);
    }
    return error;
}

/* The library's error is made afresh. Under MPICH's stack of calls its cause would be cut off. */
static int post(struct planned* self, struct step* step, struct place place) {
    void* address = address_of(self, place);
    const int peer = step->planned.peer;
    const unsigned earlier = MPIDI_UCXVMM_failures;
    const int error = step->planned.action == UCXVMM_SEND
                          ? MPIC_Isend(address, place.count, place.type, peer, self->tag,
                                       self->comm, &step->request, self->failure)
                          : MPIC_Irecv(address, place.count, place.type, peer, self->tag,
                                       self->comm, &step->request);
    if (!error || MPIDI_UCXVMM_failures == earlier) {
        return error;
    }
    const ucxvmm_failure failure = MPIDI_UCXVMM_last_failure;
    return MPIDI_UCXVMM_error(failure.code, failure.cause);
}

/* After a failure the messages still go, empty and flagged, so that no rank waits for ever. */
static void start_step(struct planned* self, struct step* step) {
    const ucxvmm_action action = step->planned.action;
    if (action == UCXVMM_SEND || action == UCXVMM_RECEIVE) {
        if (!self->task.error) {
            note(self, post(self, step, action == UCXVMM_SEND ? step->from : step->to));
        }
        if (self->task.error) {
            note(self, post(self, step, (struct place){0, 0, MPIDI_UCXVMM_BYTE, false}));
        }
    } else if (!self->task.error) {
        note(self, action == UCXVMM_REDUCE_PARTS
                       ? reduce(self, step)
                       : MPIDI_UCXVMM_copy(address_of(self, step->from), step->from.count,
                                           step->from.type, address_of(self, step->to),
                                           step->to.count, step->to.type));
    }
}

/* Not every MPICH has a bit for the flag. */
static bool tells_of_failure(const struct step* step, const MPI_Status* status) {
    return MPIR_TAG_CHECK_ERROR_BIT(status->MPI_TAG) ||
           (MPIR_STATUS_GET_COUNT(*status) == 0 &&
            MPIDI_UCXVMM_size(step->to.count, step->to.type) > 0);
}

static bool finish_step(struct planned* self, struct step* step, bool may_wait) {
    MPIR_Request* request = step->request;
    if (!request) {
        return true;
    }
    if (!MPIDI_UCXVMM_is_over(request, may_wait)) {
        return false;
    }
    note(self, request->status.MPI_ERROR);
    if (step->planned.action == UCXVMM_RECEIVE && tells_of_failure(step, &request->status)) {
        note(self,
             MPIDI_UCXVMM_error(UCXVMM_ERR_TRANSPORT, "the collective failed on another rank"));
    }
    MPIR_Request_free(request);
    step->request = NULL;
    return true;
}

static void begin(struct task* task) {
    struct planned* self = (struct planned*)task;
    self->started = self->finished = 0;
    self->failure = 0;
    if (self->scratch_bytes > 0) {
        note(self, MPIDI_UCXVMM_check(ucxvmm_scratch_take(self->on_gpu ? &self->near : NULL,
                                                          self->scratch_bytes, &self->scratch)));
    }
}

static bool advance(struct task* task, bool may_wait) {
    struct planned* self = (struct planned*)task;
    for (; self->started < self->count; ++self->started) {
        if (self->steps[self->started].planned.action != UCXVMM_WAIT) {
            start_step(self, &self->steps[self->started]);
            continue;
        }
        for (; self->finished < self->started; ++self->finished) {
            if (!finish_step(self, &self->steps[self->finished], may_wait)) {
                return false;
            }
        }
    }
    ucxvmm_scratch_release(&self->scratch);
    return true;
}

static void destroy(struct task* task) {
    struct planned* self = (struct planned*)task;
    for (size_t i = 0; i < self->count; ++i) {
        MPIR_Datatype_release_if_not_builtin(self->steps[i].from.type);
        MPIR_Datatype_release_if_not_builtin(self->steps[i].to.type);
    }
    MPL_free(self);
}

/* The buffer whose memory decides where the scratch goes: the one that a result is made in. */
static struct place telling_place(const struct collective* collective, int rank, int ranks) {
    const struct blocks* output = &collective->output;
    if (collective->pattern == UCXVMM_REDUCE && rank != collective->root) {
        return place_of((ucxvmm_slice){UCXVMM_INPUT, 0, collective->bytes}, collective);
    }
    if (collective->pattern == UCXVMM_REDUCE_SCATTER) {
        return place_of((ucxvmm_slice){UCXVMM_OUTPUT, 0, MPIDI_UCXVMM_block_size(output, rank)},
                        collective);
    }
    /* Only the blocks of other ranks are sure to be in a step, which keeps their types alive. */
    int index = output->counts ? (rank + 1) % ranks : 0;
    while (output->counts && index != rank && MPIDI_UCXVMM_block_size(output, index) == 0) {
        index = (index + 1) % ranks;
    }
    return block_of(output, index);
}

static void make_plan(const struct collective* collective, const MPIR_Comm* comm, bool on_gpu,
                      ucxvmm_plan* plan) {
    int64_t* received = MPL_malloc(sizeof(*received) * (size_t)comm->local_size, MPL_MEM_COLL);
    if (!received) {
        MPIDI_UCXVMM_abort_for_memory();
    }
    for (int rank = 0; rank < comm->local_size; ++rank) {
        received[rank] = MPIDI_UCXVMM_block_size(&collective->output, rank);
    }
    int adjacent = 0;
    if (collective->pattern == UCXVMM_BROADCAST) {
        MPIR_Datatype_is_contig(collective->output.type, &adjacent);
    }
    const ucxvmm_collective call = {collective->pattern,
                                    comm->rank,
                                    comm->local_size,
                                    collective->root,
                                    collective->bytes,
                                    received,
                                    collective->input.address == MPI_IN_PLACE,
                                    adjacent != 0,
                                    on_gpu};
    MPIDI_UCXVMM_abort_on(MPIDI_UCXVMM_check(ucxvmm_plan_make(&call, plan)));
    MPL_free(received);
}

/* Jobs that were joined later have not agreed whether there are GPUs. */
static bool has_strangers(MPIR_Comm* comm) {
    for (int rank = 0; MPIDI_global.avt_mgr.n_avts > 1 && rank < comm->local_size; ++rank) {
        if (MPIDI_UCXVMM_world_rank(comm, rank) == MPIDI_UCXVMM_STRANGER) {
            return true;
        }
    }
    return false;
}

bool MPIDI_UCXVMM_may_plan(struct call call) {
    return MPIDI_UCXVMM_job_has_gpus && call.comm->comm_kind == MPIR_COMM_KIND__INTRACOMM &&
           !(call.form == BLOCKING && MPIDI_UCXVMM_IS_INTERNAL(call.failure)) &&
           !has_strangers(call.comm);
}

int MPIDI_UCXVMM_run_steps(const struct collective* collective, const ucxvmm_plan* plan,
                           const ucxvmm_buffer* near, struct call call) {
    int tag = MPIR_ALLTOALL_TAG; /* blocking calls never overlap */
    const int error = call.form == BLOCKING ? MPI_SUCCESS : MPIR_Sched_next_tag(call.comm, &tag);
    if (error) {
        return error;
    }
    struct planned* self =
        MPL_malloc(sizeof(*self) + plan->count * sizeof(struct step), MPL_MEM_COLL);
    if (!self) {
        MPIDI_UCXVMM_abort_for_memory();
    }
    *self = (struct planned){.task = {.begin = begin, .advance = advance, .destroy = destroy},
                             .comm = call.comm,
                             .tag = tag,
                             .op = collective->op,
                             .number = collective->output.type,
                             .on_gpu = near != NULL,
                             .scratch_bytes = plan->scratch_bytes,
                             .count = plan->count};
    if (near) {
        self->near = *near;
    }
    for (size_t i = 0; i < plan->count; ++i) {
        const ucxvmm_step* step = &plan->steps[i];
        self->steps[i] = (struct step){*step, place_of(step->from, collective),
                                       place_of(step->to, collective), NULL};
        MPIR_Datatype_add_ref_if_not_builtin(self->steps[i].from.type);
        MPIR_Datatype_add_ref_if_not_builtin(self->steps[i].to.type);
    }
    return MPIDI_UCXVMM_run(&self->task, call);
}

int MPIDI_UCXVMM_run_plan(const struct collective* collective, struct call call) {
    const struct place telling = telling_place(collective, call.comm->rank, call.comm->local_size);
    ucxvmm_buffer near;
    bool on_gpu = false;
    /* A bad buffer shows again in its step, from where the other ranks hear of it. */
    MPIDI_UCXVMM_inspect((void*)telling.address, telling.count, telling.type, &near, &on_gpu);
    ucxvmm_plan plan;
    make_plan(collective, call.comm, on_gpu, &plan);
    const int error = MPIDI_UCXVMM_run_steps(collective, &plan, on_gpu ? &near : NULL, call);
    ucxvmm_plan_free(&plan);
    return error;
}
