/* Array sections with gaps, for the C wrappers of mpi_f08 that ucxvmm_f08.py edits. MPI treats one
 * as if its elements lay side by side. Where a datatype can say that, the data is not copied, and
 * never by the CPU if it is on a GPU. These are outside libmpi, and so use only its interface. */
#ifndef UCXVMM_SECTIONS_H_INCLUDED
#define UCXVMM_SECTIONS_H_INCLUDED

#include <ISO_Fortran_binding.h>
#include <limits.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>

int MPIR_Err_create_code(int, int, const char[], int, int, const char[], const char[], ...);

typedef struct {
    const CFI_cdesc_t* array;
    MPI_Comm comm;
    bool may_copy; /* the call is done with it on return */
    void* copy;
    MPI_Count bytes;
    MPI_Datatype all_bytes; /* while there is a copy */
} MPIDI_UCXVMM_section;

static inline int MPIDI_UCXVMM_refuse_section(int error_class, const char* cause) {
    return MPIR_Err_create_code(MPI_SUCCESS, 0, "ucxvmm", 0, error_class, "**fail", "%s", cause);
}

/* 0 if there are no gaps between them. */
static inline MPI_Count MPIDI_UCXVMM_elements_with_gaps(const CFI_cdesc_t* array) {
    MPI_Count elements = 1;
    bool gaps = false;
    for (const CFI_dim_t* axis = array->dim; axis < array->dim + array->rank; ++axis) {
        gaps = gaps || (axis->extent > 1 && axis->sm != elements * (MPI_Count)array->elem_len);
        elements *= axis->extent;
    }
    return gaps ? elements : 0;
}

static inline MPI_Datatype MPIDI_UCXVMM_along(const CFI_cdesc_t* array, int axis, MPI_Count count,
                                              MPI_Datatype inner) {
    MPI_Datatype made = MPI_DATATYPE_NULL;
    if (axis == 0 && array->dim[0].sm == (CFI_index_t)array->elem_len) {
        PMPI_Type_contiguous((int)count, inner, &made);
    } else {
        PMPI_Type_create_hvector((int)count, 1, array->dim[axis].sm, inner, &made);
    }
    return made;
}

/* The first elements, each of so many of the type: whole planes, then whole columns, and so on. */
static inline MPI_Datatype MPIDI_UCXVMM_first_elements(const CFI_cdesc_t* array, MPI_Count count,
                                                       MPI_Count in_each, MPI_Datatype type) {
    MPI_Datatype steps[CFI_MAX_RANK] = {0};
    MPI_Count lengths[CFI_MAX_RANK] = {1};
    PMPI_Type_contiguous((int)in_each, type, &steps[0]);
    for (int axis = 1; axis < array->rank; ++axis) {
        const MPI_Count extent = array->dim[axis - 1].extent;
        steps[axis] = MPIDI_UCXVMM_along(array, axis - 1, extent, steps[axis - 1]);
        lengths[axis] = lengths[axis - 1] * extent;
    }
    MPI_Datatype parts[CFI_MAX_RANK] = {0};
    MPI_Aint places[CFI_MAX_RANK + 1] = {0};
    int ones[CFI_MAX_RANK] = {0};
    int used = 0;
    for (int axis = array->rank - 1; axis >= 0; count %= lengths[axis--]) {
        const MPI_Count whole = count / lengths[axis];
        if (whole > 0) {
            parts[used] = MPIDI_UCXVMM_along(array, axis, whole, steps[axis]);
            places[used + 1] = places[used] + whole * array->dim[axis].sm;
            ones[used++] = 1;
        }
        PMPI_Type_free(&steps[axis]);
    }
    MPI_Datatype made = MPI_DATATYPE_NULL;
    PMPI_Type_create_struct(used, ones, places, parts, &made);
    PMPI_Type_commit(&made);
    while (used > 0) {
        PMPI_Type_free(&parts[--used]);
    }
    return made;
}

/* How many of the type make an element, or 0 if no number does. */
static inline MPI_Count MPIDI_UCXVMM_in_element(const CFI_cdesc_t* array, MPI_Datatype type) {
    MPI_Count size = 0;
    MPI_Count low = 0;
    MPI_Count extent = 0;
    MPI_Count span = 0;
    PMPI_Type_size_c(type, &size);
    PMPI_Type_get_extent_c(type, &low, &extent);
    PMPI_Type_get_true_extent_c(type, &low, &span);
    const MPI_Count length = (MPI_Count)array->elem_len;
    return size > 0 && low >= 0 && low + span <= extent && length % extent == 0 ? length / extent
                                                                                : 0;
}

/* Replaces the type by one of which the call takes one, or else the address by that of a copy.
 * `type` is null unless it and `count` describe all of the buffer. */
__attribute__((unused)) static int MPIDI_UCXVMM_open_section(MPIDI_UCXVMM_section* self,
                                                             void** address, MPI_Count count,
                                                             MPI_Datatype* type) {
    const CFI_cdesc_t* array = self->array;
    const MPI_Count elements = MPIDI_UCXVMM_elements_with_gaps(array);
    if (elements <= 0 || (type && (count <= 0 || *type == MPI_DATATYPE_NULL))) {
        return MPI_SUCCESS;
    }
    for (int axis = 0; axis < array->rank; ++axis) {
        if (array->dim[axis].extent > INT_MAX) {
            return MPIDI_UCXVMM_refuse_section(MPI_ERR_BUFFER,
                                               "an axis of the array section is too long");
        }
    }
    const MPI_Count in_each = type ? MPIDI_UCXVMM_in_element(array, *type) : 0;
    if (in_each > 0 && count > in_each * elements) {
        return MPIDI_UCXVMM_refuse_section(MPI_ERR_COUNT, "the count exceeds the array section");
    }
    if (in_each > 0 && count % in_each == 0) {
        *type = MPIDI_UCXVMM_first_elements(array, count / in_each, in_each, *type);
        return MPI_SUCCESS;
    }
    if (!self->may_copy) {
        return MPIDI_UCXVMM_refuse_section(
            MPI_ERR_BUFFER,
            "this array section would have to be copied, which only a blocking call does; pass "
            "a contiguous array, or the whole array with a subarray type");
    }
    self->bytes = elements * (MPI_Count)array->elem_len;
    self->copy = *address = malloc((size_t)self->bytes);
    if (!self->copy) {
        return MPIDI_UCXVMM_refuse_section(MPI_ERR_NO_MEM, "no memory to copy an array section");
    }
    self->all_bytes =
        MPIDI_UCXVMM_first_elements(array, elements, (MPI_Count)array->elem_len, MPI_BYTE);
    return PMPI_Pack_c(array->base_addr, 1, self->all_bytes, self->copy, self->bytes,
                       &(MPI_Count){0}, self->comm);
}

/* Takes the call's error, and returns the first. */
__attribute__((unused)) static int MPIDI_UCXVMM_close_section(MPIDI_UCXVMM_section* self,
                                                              bool written, int error) {
    if (!self->copy) {
        return error;
    }
    if (written && !error) {
        error = PMPI_Unpack_c(self->copy, self->bytes, &(MPI_Count){0}, self->array->base_addr, 1,
                              self->all_bytes, self->comm);
    }
    PMPI_Type_free(&self->all_bytes);
    free(self->copy);
    return error;
}

#endif
