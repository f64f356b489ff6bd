/* Every difference between the series of MPICH. No other file tests its version. The adapters are
 * macros because ch4 includes this header before it declares much of what they name. */
#ifndef UCXVMM_VERSIONS_H_INCLUDED
#define UCXVMM_VERSIONS_H_INCLUDED

#define MPIDI_UCXVMM_SINCE(major, minor) \
    (MPICH_NUMVERSION >= MPICH_CALC_VERSION(major, minor, 0, 0, 0))

/* ---- What a series has ---- */

/* The data of long active messages may travel as tagged messages. */
#define MPIDI_UCXVMM_TAGGED_ACTIVE_MESSAGES MPIDI_UCXVMM_SINCE(4, 3)
/* Ranks connect as communicators are made, and a job may never make MPI_COMM_WORLD. */
#define MPIDI_UCXVMM_CONNECTS_BY_COMM MPIDI_UCXVMM_SINCE(5, 0)

/* A fault that ucxvmm_coll_restarts.c mends. */
#define MPIDI_UCXVMM_TREES_RUN_ONCE (!MPIDI_UCXVMM_SINCE(4, 3))
/* And one that ucxvmm_files.h avoids. */
#define MPIDI_UCXVMM_ROMIO_COUNTS_IN_INTS (!MPIDI_UCXVMM_SINCE(4, 3))

/* ---- Changed in 4.3 ---- */

/* A collective's request, whose vci is the one that a wait polls. */
#if MPIDI_UCXVMM_SINCE(4, 3)
#define MPIDI_UCXVMM_REQUEST_ON(comm, kind) MPID_Request_create_from_comm(kind, comm)
#else
#define MPIDI_UCXVMM_REQUEST_ON(comm, kind) MPIR_Request_create(kind)
#endif

/* The names of half precision. */
#if MPIDI_UCXVMM_SINCE(4, 3)
#define MPIDI_UCXVMM_HALVES MPIX_C_FLOAT16, MPI_REAL2
#else
#define MPIDI_UCXVMM_HALVES MPIX_C_FLOAT16
#endif

/* A hook that runs on every poll, whichever the vci. */
#if MPIDI_UCXVMM_SINCE(4, 3)
#define MPIDI_UCXVMM_HOOK_PARAMETERS int vci ATTRIBUTE((unused)), int *made_progress
#define MPIDI_UCXVMM_HOOK_ARGUMENTS vci, made_progress
#define MPIDI_UCXVMM_REGISTER_HOOK(hook, id) MPIR_Progress_hook_register(-1, hook, id)
#define MPIDI_UCXVMM_RUN_HOOKS(made_progress) MPIR_Progress_hook_exec_all(-1, made_progress)
#else
#define MPIDI_UCXVMM_HOOK_PARAMETERS int* made_progress
#define MPIDI_UCXVMM_HOOK_ARGUMENTS made_progress
#define MPIDI_UCXVMM_REGISTER_HOOK(hook, id) MPIR_Progress_hook_register(hook, id)
#define MPIDI_UCXVMM_RUN_HOOKS(made_progress) MPIR_Progress_hook_exec_all(made_progress)
#endif

/* ---- Changed in 5.0 ---- */

#if MPIDI_UCXVMM_SINCE(5, 0)

/* Inside MPICH, a predefined type has another handle than in the program. */
#define MPIDI_UCXVMM_BYTE MPIR_BYTE_INTERNAL
#define MPIDI_UCXVMM_INT MPIR_INT_INTERNAL
#define MPIDI_UCXVMM_MAKE_INTERNAL(type) MPIR_DATATYPE_REPLACE_BUILTIN(type)
#define MPIDI_UCXVMM_PUBLIC_TYPE(builtin) MPIR_DATATYPE_GET_ORIG_BUILTIN(builtin)

#define MPIDI_UCXVMM_BFLOAT MPIX_BFLOAT16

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
#define MPIDI_UCXVMM_LOCAL_WORLD(comm, rank, world) \
    ((world) = (int)MPIR_LPID_WORLD_INDEX(MPIR_Group_rank_to_lpid((comm)->local_group, rank)))

#define MPIDI_UCXVMM_TAGGED_PARAMETERS MPIR_Request* request ATTRIBUTE((unused))

#else

#define MPIDI_UCXVMM_BYTE MPI_BYTE
#define MPIDI_UCXVMM_INT MPI_INT
#define MPIDI_UCXVMM_MAKE_INTERNAL(type) ((void)0)
#define MPIDI_UCXVMM_PUBLIC_TYPE(builtin) (builtin)

#define MPIDI_UCXVMM_BFLOAT MPI_DATATYPE_NULL

typedef MPIR_Errflag_t MPIDI_UCXVMM_failure;
#define MPIDI_UCXVMM_IS_INTERNAL(flag) 0

#define MPIDI_UCXVMM_ADDRESS_OF(world_rank) (&MPIDIU_get_av(0, world_rank))
#define MPIDI_UCXVMM_LOCATE(comm, rank, world, world_rank) \
    MPIDIU_comm_rank_to_pid(comm, rank, &(world_rank), &(world))
#define MPIDI_UCXVMM_LOCAL_WORLD(comm, rank, world) \
    MPIDIU_comm_rank_to_pid_local(comm, rank, &(int){0}, &(world))

#define MPIDI_UCXVMM_TAGGED_PARAMETERS void

#endif

#endif
