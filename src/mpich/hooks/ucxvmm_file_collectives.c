/* ROMIO's nonblocking collectives. At its start, one only tells the other ranks where it reads or
 * writes. It does the rest when it is tested, with further collectives and in the file's one
 * buffer. So that part runs for one at a time, in the order of their starts, on a communicator of
 * its own. Other ranks may wait for it, so progress tests it too. */
#include "ucxvmm_impl.h"

#ifdef HAVE_ROMIO

#include <pthread.h>
#include <stdatomic.h>

#include "ucxvmm_files.h"
#include "ucxvmm_trap.h"

struct collective {
    struct transfer transfer;
    enum { Moving, Agreeing, Over } stage;
    struct ADIOI_FileD file; /* a copy, as ROMIO would set the file pointer back at a later test */
    struct guard guard;
    PUBLIC(Request) request; /* of the stage */
    int highest_class;
    struct collective* next;
};

struct queue {
    ADIO_File file;
    PUBLIC(Comm) comm;
    PUBLIC(Request) making_comm;
    struct collective* first;
    struct collective* last;
    struct queue* next;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct queue* queues;
static atomic_int unfinished;

static bool is_over(PUBLIC(Request) * request, MPI_Status* status) {
    int over = 0;
    MPIDI_UCXVMM_abort_on(PMPI_Test(request, &over, status));
    return over;
}

/* The copy has a pointer of its own. It shares with the file the buffer, which ROMIO may replace,
 * the need for a sync, and the system's position. */
static bool test_on_copy(struct collective* self, const struct queue* queue, MPI_Status* status) {
    ADIO_File file = queue->file;
    self->file.comm = queue->comm;
    self->file.io_buf = file->io_buf;
    self->file.fp_sys_posn = -1;
    const bool over = is_over(&self->request, status);
    file->io_buf = self->file.io_buf;
    file->fp_sys_posn = -1;
    if (self->file.dirty_write) {
        file->dirty_write = 1;
    }
    return over;
}

/* Ranks that have not aggregated keep their errors, as none may wait for another's test then. */
static bool step(struct collective* self, const struct queue* queue) {
    MPI_Status status = {0};
    if (!test_on_copy(self, queue, &status)) {
        return false;
    }
    if (self->stage == Moving) {
        self->transfer.bytes = MPIR_STATUS_GET_COUNT(status);
        self->highest_class = MPIR_ERR_GET_CLASS(self->guard.error);
        if (!self->guard.moved_alone) {
            MPIDI_UCXVMM_abort_on(PMPI_Iallreduce(MPI_IN_PLACE, &self->highest_class, 1,
                                                  PUBLIC(INT), PUBLIC(MAX), queue->comm,
                                                  &self->request));
            self->stage = Agreeing;
            return false;
        }
    }
    self->transfer.error = MPIDI_UCXVMM_agreed_error(self->guard.error, self->highest_class);
    self->stage = Over;
    return true;
}

/* Of every file, as another rank may wait for them in another order. */
static void step_all(void) {
    for (struct queue* queue = queues; queue; queue = queue->next) {
        MPI_Status status;
        while (queue->first && is_over(&queue->making_comm, &status) && step(queue->first, queue)) {
            queue->first = queue->first->next;
            --unfinished;
        }
    }
}

static struct queue** queue_of(ADIO_File file) {
    struct queue** link = &queues;
    while (*link && (*link)->file != file) {
        link = &(*link)->next;
    }
    return link;
}

static bool advance(struct transfer* transfer) {
    if (pthread_mutex_trylock(&mutex) != 0) {
        return false;
    }
    step_all();
    const bool over = ((struct collective*)transfer)->stage == Over;
    pthread_mutex_unlock(&mutex);
    return over;
}

/* The tests poll, and so come here again. They are no part of a collective that is waiting. */
void MPIDI_UCXVMM_serve_file_collectives(void) {
    if (unfinished == 0 || MPIDI_UCXVMM_within_schedulers > 0 ||
        pthread_mutex_trylock(&mutex) != 0) {
        return;
    }
    struct trap* waiting = MPIDI_UCXVMM_running;
    MPIDI_UCXVMM_running = NULL;
    MPID_THREAD_CS_EXIT(GLOBAL, MPIR_THREAD_GLOBAL_ALLFUNC_MUTEX);
    step_all();
    pthread_mutex_unlock(&mutex);
    MPID_THREAD_CS_ENTER(GLOBAL, MPIR_THREAD_GLOBAL_ALLFUNC_MUTEX);
    MPIDI_UCXVMM_running = waiting;
}

void MPIDI_UCXVMM_finish_file_collectives(ADIO_File file) {
    for (bool any = true; any;) {
        pthread_mutex_lock(&mutex);
        step_all();
        const struct queue* queue = *queue_of(file);
        any = queue && queue->first;
        pthread_mutex_unlock(&mutex);
    }
}

void MPIDI_UCXVMM_forget_file_collectives(ADIO_File file) {
    MPIDI_UCXVMM_finish_file_collectives(file);
    pthread_mutex_lock(&mutex);
    struct queue** link = queue_of(file);
    struct queue* queue = *link;
    if (queue) {
        *link = queue->next;
        PMPI_Comm_free(&queue->comm);
        MPL_free(queue);
    }
    pthread_mutex_unlock(&mutex);
}

static void enqueue(ADIO_File file, struct collective* collective) {
    pthread_mutex_lock(&mutex);
    struct queue** link = queue_of(file);
    struct queue* queue = *link;
    if (!queue) {
        queue = *link = allocate_or_abort(sizeof(*queue));
        queue->file = file;
        MPIDI_UCXVMM_abort_on(PMPI_Comm_idup(file->comm, &queue->comm, &queue->making_comm));
    }
    *(queue->first ? &queue->last->next : &queue->first) = collective;
    queue->last = collective;
    ++unfinished;
    pthread_mutex_unlock(&mutex);
}

/* ROMIO moves the pointer when it lists the blocks of an access. */
static void move_pointer(ADIO_File file, MPI_Aint count, PUBLIC(Datatype) type) {
    ADIO_Offset* offsets = NULL;
    ADIO_Offset* lengths = NULL; /* in the same allocation */
    ADIO_Offset first = 0;
    ADIO_Offset last = 0;
    MPI_Count blocks = 0; /* an int in 4.2 */
    ADIOI_Calc_my_off_len(file, count, type, ADIO_INDIVIDUAL, 0, &offsets, &lengths, &first, &last,
                          (void*)&blocks);
    ADIOI_Free(offsets);
}

struct transfer* MPIDI_UCXVMM_start_file_collective(bool reading, PARAMETERS(void*)) {
    struct collective* self = allocate_or_abort(sizeof(*self));
    self->transfer.advance = advance;
    self->file = *file;
    MPIDI_UCXVMM_stand_guard(&self->guard, &self->file, address);
    if (pointer == ADIO_INDIVIDUAL) {
        move_pointer(file, count, type);
    }
    MPIDI_UCXVMM_abort_on(start_driver((struct access){StridedColl, reading, false}, &self->file,
                                       address, count, type, pointer, offset, &self->request));
    enqueue(file, self);
    return &self->transfer;
}

#endif
