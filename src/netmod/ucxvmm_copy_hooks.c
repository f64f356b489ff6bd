/* The functions with which MPICH copies the user's data. Each hook calls the original when all
 * the memory is the host's. */
#include "ucxvmm_impl.h"

MPIDI_UCXVMM_HOOK(MPIR_Bsend_isend);
MPIDI_UCXVMM_HOOK(MPIR_Localcopy);
MPIDI_UCXVMM_HOOK(MPIR_Typerep_copy);
MPIDI_UCXVMM_HOOK(MPIR_Typerep_pack);
MPIDI_UCXVMM_HOOK(MPIR_Typerep_unpack);

bool MPIDI_UCXVMM_hooks_seen;

/* A place in the packed stream of a buffer. */
struct place {
    const void* address;
    MPI_Aint count;
    MPI_Datatype type;
    MPI_Aint position;
};

static struct place plain(const void* address, MPI_Aint bytes) {
    return (struct place){address, bytes, MPIDI_UCXVMM_BYTE, 0};
}

static MPI_Aint remaining(struct place place) {
    return MPIDI_UCXVMM_size(place.count, place.type) - place.position;
}

/* Copies as much as both sides hold. Returns false, having done nothing, if both are host memory.
 */
static bool copy_if_on_gpu(struct place from, struct place to, MPI_Aint* bytes, int* error) {
    if (!MPIDI_UCXVMM_gpu_in_use()) {
        return false;
    }
    *bytes = MPL_MIN(remaining(from), remaining(to));
    if (*bytes <= 0) {
        return false;
    }
    const struct place places[2] = {from, to};
    ucxvmm_buffer buffers[2];
    bool on_gpu = false;
    for (int i = 0; i < 2; ++i) {
        *error =
            MPIDI_UCXVMM_describe(places[i].address, places[i].count, places[i].type, &buffers[i]);
        if (!*error && !on_gpu) {
            *error = MPIDI_UCXVMM_check(
                ucxvmm_touches_gpu(&buffers[i], places[i].position, *bytes, &on_gpu));
        }
        if (*error) {
            return true;
        }
    }
    if (on_gpu) {
        *error = MPIDI_UCXVMM_check(
            ucxvmm_copy(&buffers[0], from.position, &buffers[1], to.position, *bytes));
    }
    return on_gpu;
}

int __wrap_MPIR_Typerep_copy(void* to, const void* from,
                             MPI_Aint bytes MPIDI_UCXVMM_NEWER(uint32_t flags)) {
    if (!MPIDI_UCXVMM_hooks_seen) {
        MPIDI_UCXVMM_hooks_seen = true;
    }
    int error = MPI_SUCCESS;
    MPI_Aint copied = 0;
    if (copy_if_on_gpu(plain(from, bytes), plain(to, bytes), &copied, &error)) {
        return error;
    }
    return __real_MPIR_Typerep_copy(to, from, bytes MPIDI_UCXVMM_NEWER(flags));
}

int __wrap_MPIR_Typerep_pack(const void* from, MPI_Aint count, MPI_Datatype type, MPI_Aint position,
                             void* to, MPI_Aint room,
                             MPI_Aint* copied MPIDI_UCXVMM_NEWER(uint32_t flags)) {
    int error = MPI_SUCCESS;
    if (copy_if_on_gpu((struct place){from, count, type, position}, plain(to, room), copied,
                       &error)) {
        return error;
    }
    return __real_MPIR_Typerep_pack(from, count, type, position, to, room,
                                    copied MPIDI_UCXVMM_NEWER(flags));
}

int __wrap_MPIR_Typerep_unpack(const void* from, MPI_Aint bytes, void* to, MPI_Aint count,
                               MPI_Datatype type, MPI_Aint position,
                               MPI_Aint* copied MPIDI_UCXVMM_NEWER(uint32_t flags)) {
    int error = MPI_SUCCESS;
    if (copy_if_on_gpu(plain(from, bytes), (struct place){to, count, type, position}, copied,
                       &error)) {
        return error;
    }
    return __real_MPIR_Typerep_unpack(from, bytes, to, count, type, position,
                                      copied MPIDI_UCXVMM_NEWER(flags));
}

int __wrap_MPIR_Localcopy(const void* from_address, MPI_Aint from_count, MPI_Datatype from_type,
                          void* to_address, MPI_Aint to_count, MPI_Datatype to_type) {
    const struct place from = {from_address, from_count, from_type, 0};
    const struct place to = {to_address, to_count, to_type, 0};
    int error = MPI_SUCCESS;
    MPI_Aint copied = 0;
    if (!copy_if_on_gpu(from, to, &copied, &error)) {
        return __real_MPIR_Localcopy(from_address, from_count, from_type, to_address, to_count,
                                     to_type);
    }
    if (!error && copied < remaining(from)) {
        return MPIDI_UCXVMM_error(UCXVMM_ERR_TRUNCATED, "the data is longer than its destination");
    }
    return error;
}

/* MPICH copies MPI_PACKED data into the attached buffer with the CPU, but packs any other type. */
int __wrap_MPIR_Bsend_isend(const void* address, int count, MPI_Datatype type, int rank, int tag,
                            MPIR_Comm* comm, MPIR_Request** request) {
    return __real_MPIR_Bsend_isend(address, count, type == MPI_PACKED ? MPIDI_UCXVMM_BYTE : type,
                                   rank, tag, comm, request);
}
