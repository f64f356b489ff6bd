/* Every difference between the series of MPICH. No other file tests its version. The adapters are
 * macros because ch4 includes this header before it declares much of what they name. */
#ifndef UCXVMM_VERSIONS_H_INCLUDED
#define UCXVMM_VERSIONS_H_INCLUDED

#define MPIDI_UCXVMM_SINCE(major, minor) \
    (MPICH_NUMVERSION >= MPICH_CALC_VERSION(major, minor, 0, 0, 0))

/* ---- What a series has ---- */

/* Synchronous sends and those of collectives have entry points of their own. */
#define MPIDI_UCXVMM_SEPARATE_SENDS (!MPIDI_UCXVMM_SINCE(4, 2))
/* Communicators and sessions can have buffers for MPI_Bsend. */
#define MPIDI_UCXVMM_SEVERAL_SEND_BUFFERS MPIDI_UCXVMM_SINCE(4, 2)
/* A request holds its communicator, whose handler gets its errors. */
#define MPIDI_UCXVMM_REQUESTS_HOLD_COMM MPIDI_UCXVMM_SINCE(4, 2)
/* The last release of a persistent collective cleans it up, and its current run is freed before. */
#define MPIDI_UCXVMM_REQUESTS_CLEAN_UP MPIDI_UCXVMM_SINCE(4, 2)
/* Start-up asks which kinds of memory are supported. */
#define MPIDI_UCXVMM_LISTS_MEMORY_KINDS MPIDI_UCXVMM_SINCE(4, 2)
/* The data of long active messages may travel as tagged messages. */
#define MPIDI_UCXVMM_TAGGED_ACTIVE_MESSAGES MPIDI_UCXVMM_SINCE(4, 3)
/* Ranks connect as communicators are made, and a job may never make MPI_COMM_WORLD. */
#define MPIDI_UCXVMM_CONNECTS_BY_COMM MPIDI_UCXVMM_SINCE(5, 0)

/* Faults that ucxvmm_coll_restarts.c and ucxvmm_repairs.c mend. */
#define MPIDI_UCXVMM_ALLGATHERS_ONCE (!MPIDI_UCXVMM_SINCE(4, 2))
#define MPIDI_UCXVMM_TREES_RUN_ONCE (!MPIDI_UCXVMM_SINCE(4, 3))
#define MPIDI_UCXVMM_WINDOWS_MOVE (!MPIDI_UCXVMM_SINCE(4, 2))

/* ---- Changed in 4.2 ---- */

#if MPIDI_UCXVMM_SINCE(4, 2)

#define MPIDI_UCXVMM_LANES MPIDI_UCX_global.num_vcis
#define MPIDI_UCXVMM_LOCK(lane) MPIDI_UCX_THREAD_CS_ENTER_VCI(lane)
#define MPIDI_UCXVMM_UNLOCK(lane) MPIDI_UCX_THREAD_CS_EXIT_VCI(lane)
#define MPIDI_UCXVMM_COMPLETE(request) MPIDI_Request_complete_fast(request)
#define MPIDI_UCXVMM_LIST_PERSISTENT(comm, request) MPIR_Comm_save_inactive_request(comm, request)

/* Sets the lanes that the program has chosen with an MPIX_Stream, or two zeros. */
#define MPIDI_UCXVMM_CHOSEN_LANES(comm, attributes, from, to, from_lane, to_lane) \
    MPIDI_EXPLICIT_VCIS(comm, attributes, from, to, from_lane, to_lane)
#define MPIDI_UCXVMM_LANE_BY_HASH MPIDI_get_vci
#define MPIDI_UCXVMM_WINDOW_LANE(window) MPIDI_WIN(window, am_vci)
#define MPIDI_UCXVMM_TARGET_LANE(window, rank) MPIDI_WIN_TARGET_VCI(window, rank)

/* Parts of the `attributes` of a send, a receive or a probe. */
#define MPIDI_UCXVMM_CONTEXT_OFFSET(attributes) MPIR_PT2PT_ATTR_CONTEXT_OFFSET(attributes)
#define MPIDI_UCXVMM_SYNCHRONOUS(attributes) MPIR_PT2PT_ATTR_GET_SYNCFLAG(attributes)
#define MPIDI_UCXVMM_FAILURE_IN(attributes) MPIR_PT2PT_ATTR_GET_ERRFLAG(attributes)

/* A blocking collective's last parameter, a pointer to that flag, and the way back. */
#define MPIDI_UCXVMM_FAILURE_PARAMETER(name) MPIDI_UCXVMM_failure name
#define MPIDI_UCXVMM_FAILURE_POINTER(parameter) (&(parameter))
#define MPIDI_UCXVMM_FAILURE_ARGUMENT(pointer) (*(pointer))

/* What follows a function's other parameters or arguments only in these series. */
#define MPIDI_UCXVMM_NEWER(...) , __VA_ARGS__

typedef MPI_Aint MPIDI_UCXVMM_access_count;
typedef int* MPIDI_UCXVMM_progress_option;

#define MPIDI_UCXVMM_FINALIZES_TOGETHER (!MPIR_CVAR_NO_COLLECTIVE_FINALIZE)
#define MPIDI_UCXVMM_WAITS_AFTER_DISCONNECTING 0

#else

#define MPIDI_UCXVMM_LANES MPIDI_UCX_global.num_vnis
#define MPIDI_UCXVMM_LOCK(lane) MPID_THREAD_CS_ENTER(VCI, MPIDI_VCI(lane).lock)
#define MPIDI_UCXVMM_UNLOCK(lane) MPID_THREAD_CS_EXIT(VCI, MPIDI_VCI(lane).lock)
#define MPIDI_UCXVMM_COMPLETE(request) MPIDIU_request_complete(request)
#define MPIDI_UCXVMM_LIST_PERSISTENT(comm, request) ((void)0)

#define MPIDI_UCXVMM_CHOSEN_LANES(comm, attributes, from, to, from_lane, to_lane) \
    ((from_lane) = (to_lane) = 0)
#define MPIDI_UCXVMM_LANE_BY_HASH MPIDI_UCX_get_vni
#define MPIDI_UCXVMM_WINDOW_LANE(window) MPIDI_UCX_get_win_vni(window)
#define MPIDI_UCXVMM_TARGET_LANE(window, rank) MPIDI_UCX_get_win_vni(window)

#define MPIDI_UCXVMM_CONTEXT_OFFSET(attributes) (attributes)
#define MPIDI_UCXVMM_SYNCHRONOUS(attributes) 0
#define MPIDI_UCXVMM_FAILURE_IN(attributes) 0

#define MPIDI_UCXVMM_FAILURE_PARAMETER(name) MPIDI_UCXVMM_failure* name
#define MPIDI_UCXVMM_FAILURE_POINTER(parameter) (parameter)
#define MPIDI_UCXVMM_FAILURE_ARGUMENT(pointer) (pointer)

#define MPIDI_UCXVMM_NEWER(...)

typedef int MPIDI_UCXVMM_access_count;
typedef int MPIDI_UCXVMM_progress_option;

#define MPIDI_UCXVMM_FINALIZES_TOGETHER 1
#define MPIDI_UCXVMM_WAITS_AFTER_DISCONNECTING 1

#endif

/* ---- Changed in 4.3 ---- */

/* A collective's request, whose lane is the one that a wait polls. */
#if MPIDI_UCXVMM_SINCE(4, 3)
#define MPIDI_UCXVMM_REQUEST_ON(comm, kind) MPID_Request_create_from_comm(kind, comm)
#else
#define MPIDI_UCXVMM_REQUEST_ON(comm, kind) MPIR_Request_create(kind)
#endif

/* A hook that runs on every poll, whichever the lane. */
#if MPIDI_UCXVMM_SINCE(4, 3)
#define MPIDI_UCXVMM_HOOK_PARAMETERS int lane ATTRIBUTE((unused)), int *made_progress
#define MPIDI_UCXVMM_HOOK_ARGUMENTS lane, made_progress
#define MPIDI_UCXVMM_REGISTER_HOOK(hook, id) MPIR_Progress_hook_register(-1, hook, id)
#else
#define MPIDI_UCXVMM_HOOK_PARAMETERS int* made_progress
#define MPIDI_UCXVMM_HOOK_ARGUMENTS made_progress
#define MPIDI_UCXVMM_REGISTER_HOOK(hook, id) MPIR_Progress_hook_register(hook, id)
#endif

/* ---- Changed in 5.0 ---- */

#if MPIDI_UCXVMM_SINCE(5, 0)

/* Inside MPICH, a predefined type has another handle than in the program. */
#define MPIDI_UCXVMM_BYTE MPIR_BYTE_INTERNAL
#define MPIDI_UCXVMM_INT MPIR_INT_INTERNAL
#define MPIDI_UCXVMM_MAKE_INTERNAL(type) MPIR_DATATYPE_REPLACE_BUILTIN(type)
#define MPIDI_UCXVMM_PUBLIC_TYPE(builtin) MPIR_DATATYPE_GET_ORIG_BUILTIN(builtin)

/* The flag of a collective also says whether MPICH called it for its own ends. */
typedef int MPIDI_UCXVMM_failure;
#define MPIDI_UCXVMM_IS_INTERNAL(flag) (((flag)&MPIR_COLL_ATTR_SYNC) != 0)

#define MPIDI_UCXVMM_ADDRESS_OF(world_rank) MPIDIU_lpid_to_av((MPIR_Lpid)(world_rank))
#define MPIDI_UCXVMM_LOCATE(comm, rank, world, world_rank)         \
    do {                                                           \
        const MPIR_Lpid both = MPIR_comm_rank_to_lpid(comm, rank); \
        (world) = (int)MPIR_LPID_WORLD_INDEX(both);                \
        (world_rank) = (int)MPIR_LPID_WORLD_RANK(both);            \
    } while (0)
#define MPIDI_UCXVMM_CONNECTED 1

#define MPIDI_UCXVMM_TAGGED_PARAMETERS MPIR_Request* request ATTRIBUTE((unused))

#else

#define MPIDI_UCXVMM_BYTE MPI_BYTE
#define MPIDI_UCXVMM_INT MPI_INT
#define MPIDI_UCXVMM_MAKE_INTERNAL(type) ((void)0)
#define MPIDI_UCXVMM_PUBLIC_TYPE(builtin) (builtin)

typedef MPIR_Errflag_t MPIDI_UCXVMM_failure;
#define MPIDI_UCXVMM_IS_INTERNAL(flag) 0

#define MPIDI_UCXVMM_ADDRESS_OF(world_rank) (&MPIDIU_get_av(0, world_rank))
#define MPIDI_UCXVMM_LOCATE(comm, rank, world, world_rank) \
    MPIDIU_comm_rank_to_pid(comm, rank, &(world_rank), &(world))
#define MPIDI_UCXVMM_CONNECTED MPIDI_global.is_initialized

#define MPIDI_UCXVMM_TAGGED_PARAMETERS void

#endif

#endif
