/* Answers to MPICH's questions about GPUs. */
#include "ucxvmm_impl.h"

_Thread_local bool MPIDI_UCXVMM_next_is_gpu;

/* Looking for a GPU initialises CUDA, so MPICH's own start-up is told only of the driver. */
static _Thread_local bool starting;

int MPIDI_UCXVMM_query_support(MPL_gpu_type_t* type) {
    const bool present = starting ? ucxvmm_driver_present() : ucxvmm_gpu_present();
    *type = present ? MPL_GPU_TYPE_CUDA : MPL_GPU_TYPE_NONE;
    return MPL_SUCCESS;
}

MPIDI_UCXVMM_HOOK(MPIR_get_supported_memory_kinds);

int __wrap_MPIR_get_supported_memory_kinds(char* wanted, char** supported) {
    starting = true;
    const int error = __real_MPIR_get_supported_memory_kinds(wanted, supported);
    starting = false;
    return error;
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
