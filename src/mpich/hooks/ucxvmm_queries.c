/* Answers to MPICH's questions about GPUs. */
#include "ucxvmm_impl.h"
#include "ucxvmm_self.h"

_Thread_local bool MPIDI_UCXVMM_next_is_gpu;

/* Looking for a GPU initialises CUDA, so MPICH's own start-up is told only of the driver. */
static _Thread_local bool starting;

int MPIDI_UCXVMM_query_support(MPL_gpu_type_t* type) {
    const bool present = starting ? ucxvmm_driver_present() : ucxvmm_gpu_present();
    *type = present ? MPL_GPU_TYPE_CUDA : MPL_GPU_TYPE_NONE;
    return MPL_SUCCESS;
}

/* MPICH has not read its settings yet, and the program may still change them. */
bool MPIDI_UCXVMM_answer_early(int kind, int* supported) {
    if (!supported ||
        MPL_atomic_load_int(&MPIR_Process.mpich_state) != MPICH_MPI_STATE__UNINITIALIZED) {
        return false;
    }
    int enabled = 1;
    MPL_env2int("MPICH_ENABLE_GPU", &enabled);
    MPL_env2int("MPIR_PARAM_ENABLE_GPU", &enabled);
    MPL_env2int("MPIR_CVAR_ENABLE_GPU", &enabled);
    *supported = kind == MPIX_GPU_SUPPORT_CUDA && enabled && ucxvmm_gpu_present();
    return true;
}

static bool lists(const char* list, const char* kind) {
    const size_t length = strlen(kind);
    for (const char* at = list; at && *(at += strspn(at, ", ")); at = strchr(at, ',')) {
        if (strncasecmp(at, kind, length) == 0 && strcspn(at, ", ") == length) {
            return true;
        }
    }
    return false;
}

MPIDI_UCXVMM_HOOK(MPIR_get_supported_memory_kinds);

/* A kind with a restrictor is named only if it was asked for. MPICH 4.2 knows none of these. */
int __wrap_MPIR_get_supported_memory_kinds(char* wanted, char** supported) {
    starting = true;
    const int error = __real_MPIR_get_supported_memory_kinds(wanted, supported);
    starting = false;
    if (error || !MPIR_CVAR_ENABLE_GPU || !ucxvmm_driver_present()) {
        return error;
    }
    char* kinds[] = {*supported, "cuda", "cuda:device", "cuda:managed", "cuda:host"};
    int count = 1;
    for (int i = 1; i < (int)(sizeof(kinds) / sizeof(kinds[0])); ++i) {
        if ((i == 1 || lists(wanted, kinds[i])) && !lists(*supported, kinds[i])) {
            kinds[count++] = kinds[i];
        }
    }
    *supported = MPL_strjoin(kinds, count, ',');
    MPL_free(kinds[0]);
    return MPI_SUCCESS;
}

/* MPICH switches GPU support off unless there is one. The true count would initialise CUDA. */
int MPIDI_UCXVMM_count_devices(int* count, int* last_device, int* last_part) {
    *count = 1;
    *last_device = 0;
    *last_part = 0;
    return MPL_SUCCESS;
}

/* Everything else that asks has been through a hook, and so has only host memory left. The address
 * could mislead it: with a displacement in the type, it need not lie in the same allocation. */
int MPIDI_UCXVMM_query_pointer(const void* address, MPL_pointer_attr_t* attributes) {
    (void)address;
    const bool on_gpu = MPIDI_UCXVMM_next_is_gpu;
    MPIDI_UCXVMM_next_is_gpu = false;
    attributes->device = on_gpu ? 0 : -1;
    attributes->type = on_gpu ? MPL_GPU_POINTER_DEV : MPL_GPU_POINTER_UNREGISTERED_HOST;
    return MPL_SUCCESS;
}

int MPIDI_UCXVMM_is_device(const void* address, const MPL_pointer_attr_t* attributes) {
    MPL_pointer_attr_t asked;
    if (!attributes) {
        MPIDI_UCXVMM_query_pointer(address, &asked);
        attributes = &asked;
    }
    return attributes->type == MPL_GPU_POINTER_DEV;
}
