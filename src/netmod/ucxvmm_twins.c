/* Host copies of GPU buffers, for work that only the CPU can do. */
#include "ucxvmm_impl.h"

int MPIDI_UCXVMM_twin_make(MPIDI_UCXVMM_twin* twin) {
    twin->host = (void*)twin->address;
    ucxvmm_buffer buffer;
    bool on_gpu = false;
    /* A bad buffer gets a copy too, and its error comes from the fetch or the store. */
    if (!MPIDI_UCXVMM_inspect(twin->address, twin->count, twin->type, &buffer, &on_gpu) &&
        !on_gpu) {
        return MPI_SUCCESS;
    }
    MPI_Aint extent = 0;
    MPI_Aint low = 0;
    MPI_Aint span = 0;
    MPIR_Datatype_get_extent_macro(twin->type, extent);
    MPIR_Type_get_true_extent_impl(twin->type, &low, &span);
    const MPI_Aint travel = (twin->count - 1) * extent;
    low += MPL_MIN(travel, 0);
    span += travel < 0 ? -travel : travel;

    twin->allocation = MPL_malloc((size_t)span, MPL_MEM_BUFFER);
    if (!twin->allocation) {
        return MPIDI_UCXVMM_error(UCXVMM_ERR_MEMORY, "out of memory for a host copy of a buffer");
    }
    twin->host = (void*)((intptr_t)twin->allocation - low);
    return MPI_SUCCESS;
}

int MPIDI_UCXVMM_twin_fetch(const MPIDI_UCXVMM_twin* twin) {
    return twin->allocation ? MPIDI_UCXVMM_copy(twin->address, twin->count, twin->type, twin->host,
                                                twin->count, twin->type)
                            : MPI_SUCCESS;
}

int MPIDI_UCXVMM_twin_store(const MPIDI_UCXVMM_twin* twin, MPI_Aint count) {
    return twin->allocation ? MPIDI_UCXVMM_copy(twin->host, count, twin->type, (void*)twin->address,
                                                count, twin->type)
                            : MPI_SUCCESS;
}
