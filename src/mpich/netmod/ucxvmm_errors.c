/* MPI errors, from the codes of the library and from causes of our own. */
#include "ucxvmm_impl.h"

_Thread_local ucxvmm_failure MPIDI_UCXVMM_last_failure = {UCXVMM_ERR_INTERNAL,
                                                          "an error inside MPICH"};
_Thread_local unsigned MPIDI_UCXVMM_failures;

int MPIDI_UCXVMM_error_of_class(int error_class, const char* cause) {
    /* A format that is not in MPICH's catalogue of messages is printed as it stands. */
    return MPIR_Err_create_code(MPI_SUCCESS, MPIR_ERR_RECOVERABLE, "ucxvmm", 0, error_class,
                                "**fail", "%s", cause);
}

void MPIDI_UCXVMM_abort(int error) {
    char cause[MPI_MAX_ERROR_STRING];
    MPIR_Err_get_string(error, cause, sizeof(cause), NULL);
    /* Without a communicator MPICH only exits, and mpiexec may then report success. */
    MPID_Abort(MPIR_Process.comm_world, error, 1, cause);
    _Exit(1);
}

int MPIDI_UCXVMM_error(ucxvmm_code code, const char* cause) {
    int error_class = MPI_ERR_OTHER;
    switch (code) {
        case UCXVMM_ERR_ARGUMENT:
            error_class = MPI_ERR_ARG;
            break;
        case UCXVMM_ERR_BUFFER:
            error_class = MPI_ERR_BUFFER;
            break;
        case UCXVMM_ERR_TYPE:
            error_class = MPI_ERR_TYPE;
            break;
        case UCXVMM_ERR_TRUNCATED:
            error_class = MPI_ERR_TRUNCATE;
            break;
        case UCXVMM_ERR_MEMORY:
            error_class = MPI_ERR_NO_MEM;
            break;
        default:
            break;
    }
    cause = cause ? cause : ucxvmm_last_error();
    ++MPIDI_UCXVMM_failures;
    MPIDI_UCXVMM_last_failure.code = code;
    MPL_strncpy(MPIDI_UCXVMM_last_failure.cause, cause, sizeof(MPIDI_UCXVMM_last_failure.cause));
    return MPIDI_UCXVMM_error_of_class(error_class, cause);
}
