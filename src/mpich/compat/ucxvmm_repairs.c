/* Faults of MPICH's own that would give wrong bytes or a crash. */
#include "ucxvmm_impl.h"

#include "../../../../mpi/datatype/typerep/dataloop/dataloop.h"
#include "../../../../mpi/datatype/typerep/src/typerep_internal.h"

MPIDI_UCXVMM_HOOK(MPIR_Dataloop_create_indexed);
MPIDI_UCXVMM_HOOK(MPII_Typerep_convert_darray);

/* Displacements in units of no extent are all the same place. The engine takes them for different
 * ones as it counts the blocks, for the same as it merges them, and stops at an assertion. */
int __wrap_MPIR_Dataloop_create_indexed(MPI_Aint count, const MPI_Aint* lengths,
                                        const MPI_Aint* displacements, int in_bytes,
                                        MPI_Datatype element, void** loop) {
    MPI_Aint extent = 0;
    MPIR_Datatype_get_extent_macro(element, extent);
    if (in_bytes || extent != 0) {
        return __real_MPIR_Dataloop_create_indexed(count, lengths, displacements, in_bytes, element,
                                                   loop);
    }
    MPI_Aint elements = 0;
    for (MPI_Aint i = 0; i < count; ++i) {
        elements += lengths[i];
    }
    return MPIR_Dataloop_create_contiguous(elements, element, loop);
}

/* A rank's share of one axis of a darray, with the extent of the whole axis. It starts at 0, and
 * its true start is added to `offset`, so that the type nests no deeper than it must. */
static int share_of_axis(MPI_Aint size, MPI_Aint block, int processes, int coordinate,
                         MPI_Datatype row, MPI_Aint* offset, MPI_Datatype* share) {
    MPI_Aint extent = 0;
    MPIR_Datatype_get_extent_macro(row, extent);
    const MPI_Aint period = block * processes;
    const MPI_Aint first = MPL_MIN(coordinate * block, size);
    const MPI_Aint whole = (size - first + period - block) / period;
    const MPI_Aint rest = size - MPL_MIN(first + whole * period, size);
    *offset += first * extent;
    if (whole * block + rest == 1) {
        return MPIR_Type_create_resized_impl(row, 0, size * extent, share);
    }

    MPI_Datatype data = MPI_DATATYPE_NULL;
    int error = whole > 1
                    ? MPIR_Type_create_hvector_large_impl(whole, block, period * extent, row, &data)
                    : MPIR_Type_contiguous_large_impl(whole > 0 ? block : rest, row, &data);
    if (!error && whole > 0 && rest > 0) {
        MPI_Datatype parts[2] = {data, row};
        const MPI_Aint lengths[2] = {1, rest};
        const MPI_Aint places[2] = {0, whole * period * extent};
        error = MPIR_Type_create_struct_large_impl(2, lengths, places, parts, &data);
        MPIR_Type_free_impl(&parts[0]);
    }
    if (!error) {
        error = MPIR_Type_create_resized_impl(data, 0, size * extent, share);
        MPIR_Type_free_impl(&data);
    }
    return error;
}

/* Replaces `type` by one of the same bounds whose data lies `offset` bytes later. */
static int shift(MPI_Aint offset, MPI_Datatype* type) {
    MPI_Aint extent = 0;
    MPIR_Datatype_get_extent_macro(*type, extent);
    MPI_Datatype shifted = MPI_DATATYPE_NULL;
    int error = MPIR_Type_create_hindexed_block_large_impl(1, 1, &offset, *type, &shifted);
    MPIR_Type_free_impl(type);
    if (!error) {
        error = MPIR_Type_create_resized_impl(shifted, 0, extent, type);
        MPIR_Type_free_impl(&shifted);
    }
    return error;
}

/* The dataloop engine packs the wrong elements of a darray that is block-cyclic along any axis
 * but the fastest. It rewrites the darray in simpler types, and so does this. */
int __wrap_MPII_Typerep_convert_darray(int size, int rank, int axes, const MPI_Aint* sizes,
                                       const int* distributions, const int* blocks,
                                       const int* processes, int order, MPI_Datatype element,
                                       MPI_Datatype* type) {
    (void)size;
    MPI_Datatype row = element;
    MPI_Aint offset = 0;
    int error = MPI_SUCCESS;
    for (int step = 0; step < axes && !error; ++step) {
        const int axis = order == MPI_ORDER_FORTRAN ? step : axes - 1 - step;
        int place = rank;
        for (int later = axis + 1; later < axes; ++later) {
            place /= processes[later];
        }
        MPI_Aint block = blocks[axis];
        if (distributions[axis] == MPI_DISTRIBUTE_NONE || block == MPI_DISTRIBUTE_DFLT_DARG) {
            block = distributions[axis] == MPI_DISTRIBUTE_CYCLIC
                        ? 1
                        : (sizes[axis] + processes[axis] - 1) / processes[axis];
        }
        error = share_of_axis(sizes[axis], MPL_MAX(block, 1), processes[axis],
                              place % processes[axis], row, &offset, type);
        if (step > 0) {
            MPIR_Type_free_impl(&row);
        }
        row = *type;
    }
    return error || offset == 0 ? error : shift(offset, type);
}
