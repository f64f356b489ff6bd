/* Gives an operation of ours its blocking, nonblocking and persistent forms. */
#include "ucxvmm_streams.h"

#include <pthread.h>

MPIDI_UCXVMM_HOOK(MPIR_Persist_coll_free_cb);
MPIDI_UCXVMM_HOOK(MPIR_Persist_coll_start);
MPIDI_UCXVMM_HOOK(MPIR_Request_free_impl);

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct task* running;
static int progress_hook;

/* Releasing a datatype or a communicator may run the program's callbacks, and those may call MPI.
 * So the mutex must be free. */
static void complete(struct task* task) {
    pthread_mutex_lock(&mutex);
    MPIR_Request* request = task->request;
    request->status.MPI_ERROR = task->error;
    task->request = NULL;
    const bool kept = task->persistent;
    pthread_mutex_unlock(&mutex);
    if (!kept) {
        task->destroy(task);
    }
    MPIR_Request_complete(request);
}

/* Returns those that are over, which have left the list. */
static struct task* advance_running(void) {
    struct task* over = NULL;
    struct task* task = NULL;
    struct task* later = NULL;
    DL_FOREACH_SAFE(running, task, later) {
        if ((task->stream_vci == 0 || task->stream_vci == MPIDI_UCXVMM_served_vci) &&
            task->advance(task, false)) {
            DL_DELETE(running, task);
            DL_APPEND(over, task);
        }
    }
    if (!running) {
        MPIR_Progress_hook_deactivate(progress_hook);
    }
    return over;
}

static int advance_all(MPIDI_UCXVMM_HOOK_PARAMETERS) {
    if (pthread_mutex_trylock(&mutex) != 0) {
        return MPI_SUCCESS;
    }
    struct task* over = advance_running();
    pthread_mutex_unlock(&mutex);
    while (over) {
        struct task* task = over;
        over = task->next;
        complete(task);
        *made_progress = 1;
    }
    return MPI_SUCCESS;
}

int MPIDI_UCXVMM_coll_init(void) {
    return MPIDI_UCXVMM_REGISTER_HOOK(advance_all, &progress_hook);
}

void MPIDI_UCXVMM_coll_finalize(void) {
    MPIR_Progress_hook_deregister(progress_hook);
}

/* A wait polls the vci of the request's pool. MPICH stops the job if it runs out of requests. */
static MPIR_Request* create_request(MPIR_Request_kind_t kind, MPIR_Comm* comm) {
    const int vci = MPIDI_UCXVMM_stream_vci(comm, comm->rank);
    MPIR_Request* request = vci != 0 ? MPIR_Request_create_from_pool_safe(kind, vci, 1)
                                     : MPIDI_UCXVMM_REQUEST_ON(comm, kind);
    MPIR_Comm_add_ref(comm);
    request->comm = comm;
    return request;
}

static MPIR_Request* start(struct task* task, MPIR_Comm* comm) {
    MPIR_Request* request = task->request = create_request(MPIR_REQUEST_KIND__COLL, comm);
    MPIR_Request_add_ref(request);
    task->error = MPI_SUCCESS;
    task->stream_vci = MPIDI_UCXVMM_stream_vci(comm, comm->rank);
    task->begin(task);
    if (task->advance(task, false)) {
        complete(task);
    } else {
        pthread_mutex_lock(&mutex);
        DL_APPEND(running, task);
        MPIR_Progress_hook_activate(progress_hook);
        pthread_mutex_unlock(&mutex);
    }
    return request;
}

/* MPI_Start would skip it if the request's last use was a persistent send to MPI_PROC_NULL, and a
 * wait before the first start would never end. */
int MPIDI_UCXVMM_ready(int error, MPIR_Request** persistent) {
    if (!error) {
        MPIDI_PREQUEST(*persistent, rank) = 0;
        MPIR_cc_set(&(*persistent)->cc, 0);
    }
    return error;
}

int MPIDI_UCXVMM_unless_nested(int error) {
    const struct trap* outer = MPIDI_UCXVMM_running;
    return outer && outer->blocking && MPIDI_UCXVMM_catch_here() ? MPI_SUCCESS : error;
}

int MPIDI_UCXVMM_run(struct task* task, struct call call) {
    task->persistent = call.form == PERSISTENT;
    task->request = NULL;
    if (call.form == NONBLOCKING) {
        *call.request = start(task, call.comm);
    } else if (call.form == PERSISTENT) {
        MPIR_Request* request = create_request(MPIR_REQUEST_KIND__PREQUEST_COLL, call.comm);
        MPIR_Comm_save_inactive_request(call.comm, request);
        request->u.persist_coll.real_request = NULL;
        request->u.persist_coll.sched_type = MPIR_SCHED_INVALID; /* which marks it as ours */
        request->u.persist_coll.sched = task;
        *call.request = request;
        MPIDI_UCXVMM_ready(MPI_SUCCESS, call.request);
    } else {
        task->begin(task);
        task->advance(task, true);
        const int error = task->error;
        task->destroy(task);
        return error ? MPIDI_UCXVMM_unless_nested(error) : MPI_SUCCESS;
    }
    return MPI_SUCCESS;
}

static struct task* task_of(const MPIR_Request* persistent) {
    return persistent->u.persist_coll.sched_type == MPIR_SCHED_INVALID
               ? persistent->u.persist_coll.sched
               : NULL;
}

int __wrap_MPIR_Persist_coll_start(MPIR_Request* request) {
    struct task* task = task_of(request);
    if (!task) {
        return __real_MPIR_Persist_coll_start(request);
    }
    request->u.persist_coll.real_request = start(task, request->comm);
    request->status.MPI_ERROR = MPI_SUCCESS;
    request->cc_ptr = &request->u.persist_coll.real_request->cc;
    return MPI_SUCCESS;
}

/* A task may hold requests of its own, so it goes before MPICH locks their pool. A request without
 * a communicator is being swept up at shutdown, and those of its task with it. */
int __wrap_MPIR_Request_free_impl(MPIR_Request* request) {
    if (request->comm && request->comm->stream_comm_type != MPIR_STREAM_COMM_NONE &&
        ucxvmm_stream_forget(request->handle) != UCXVMM_OK) {
        return MPIDI_UCXVMM_error_of_class(MPI_ERR_REQUEST, ucxvmm_last_error());
    }
    ucxvmm_request_freed();
    struct task* task = request->kind == MPIR_REQUEST_KIND__PREQUEST_COLL ? task_of(request) : NULL;
    if (task && request->comm) {
        pthread_mutex_lock(&mutex);
        const bool under_way = task->request != NULL;
        task->persistent = !under_way; /* if so, it is destroyed when it completes */
        pthread_mutex_unlock(&mutex);
        if (!under_way) {
            task->destroy(task);
        }
    }
    return __real_MPIR_Request_free_impl(request);
}

void __wrap_MPIR_Persist_coll_free_cb(MPIR_Request* request) {
    if (!task_of(request)) {
        __real_MPIR_Persist_coll_free_cb(request);
    }
}
