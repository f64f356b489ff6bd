/* Views in external32. MPI reads their types as if they had been made on a machine that has
 * external32's sizes and no alignment. So ROMIO gets a second type, which the same constructors
 * make from bytes, and the file keeps the program's for MPI_File_get_view. */
#include "ucxvmm_impl.h"

#ifdef HAVE_ROMIO

#include <strings.h>

#include "ucxvmm_files.h"

typedef MPIDI_UCXVMM_PUBLIC(Datatype) public_type;

/* The numbers are the constructor's arguments, in order. */
static int construct(MPIR_Datatype_contents* contents, const int* ints, const MPI_Count* numbers,
                     public_type* children, public_type* made) {
    const public_type child = children[0];
    const MPI_Count count = numbers[0];
    const MPI_Count* rest = numbers + 1;
    switch (contents->combiner) {
        case MPI_COMBINER_RESIZED:
            return PMPI_Type_create_resized_c(child, numbers[0], numbers[1], made);
        case MPI_COMBINER_CONTIGUOUS:
            return PMPI_Type_contiguous_c(count, child, made);
        case MPI_COMBINER_VECTOR:
            return PMPI_Type_vector_c(count, rest[0], rest[1], child, made);
        case MPI_COMBINER_HVECTOR:
            return PMPI_Type_create_hvector_c(count, rest[0], rest[1], child, made);
        case MPI_COMBINER_INDEXED_BLOCK:
            return PMPI_Type_create_indexed_block_c(count, rest[0], rest + 1, child, made);
        case MPI_COMBINER_HINDEXED_BLOCK:
            return PMPI_Type_create_hindexed_block_c(count, rest[0], rest + 1, child, made);
        case MPI_COMBINER_INDEXED:
            return PMPI_Type_indexed_c(count, rest, rest + count, child, made);
        case MPI_COMBINER_HINDEXED:
            return PMPI_Type_create_hindexed_c(count, rest, rest + count, child, made);
        case MPI_COMBINER_STRUCT:
            return PMPI_Type_create_struct_c(count, rest, rest + count, children, made);
        case MPI_COMBINER_SUBARRAY:
            return PMPI_Type_create_subarray_c((int)count, rest, rest + count, rest + 2 * count,
                                               (int)rest[3 * count], child, made);
        case MPI_COMBINER_DARRAY: {
            const MPI_Count axes = ints[2];
            const int* order = ints + contents->nr_ints - 1;
            return PMPI_Type_create_darray_c(ints[0], ints[1], ints[2], numbers + 3,
                                             order - 3 * axes, order - 2 * axes, order - axes,
                                             *order, child, made);
        }
        default:
            return PMPI_Type_dup(child, made);
    }
}

/* On failure, `*made` stays as it was. */
static int remake(MPI_Datatype handle, public_type* made) {
    MPIR_Datatype* type = NULL;
    if (!HANDLE_IS_BUILTIN(handle)) {
        MPIR_Datatype_get_ptr(handle, type);
    } else if (handle == MPI_LB || handle == MPI_UB) {
        *made = MPIDI_UCXVMM_TO_PUBLIC(Datatype, handle);
        return MPI_SUCCESS;
    }
    if (!type || !type->contents || type->contents->nr_types == 0) {
        MPIDI_UCXVMM_MAKE_INTERNAL(handle);
        return PMPI_Type_contiguous_c(MPIDI_UCXVMM_external_size(1, handle),
                                      MPIDI_UCXVMM_PUBLIC(BYTE), made);
    }
    MPIR_Datatype_contents* contents = type->contents;
    int* ints = NULL;
    MPI_Aint* addresses = NULL;
    MPI_Aint* counts = NULL;
    MPI_Datatype* types = NULL;
    MPIR_Datatype_access_contents(contents, &ints, &addresses, &counts, &types);

    const MPI_Aint arguments = contents->nr_ints + contents->nr_aints + contents->nr_counts;
    void* numbers = NULL;
    void* memory = NULL;
    int error = MPIDI_UCXVMM_host_bytes((arguments + 1) * (MPI_Aint)sizeof(int64_t), &numbers);
    error = error ? error
                  : MPIDI_UCXVMM_host_bytes(contents->nr_types * (MPI_Aint)sizeof(*made), &memory);
    public_type* children = memory;
    MPI_Aint ready = 0;
    while (!error && ready < contents->nr_types) {
        error = remake(types[ready], &children[ready]);
        ready += !error;
    }
    if (!error) {
        MPIDI_UCXVMM_line_up(contents, numbers);
        error = construct(contents, ints, numbers, children, made);
    }
    while (ready > 0) {
        ADIOI_Type_dispose(&children[--ready]);
    }
    MPL_free(numbers);
    MPL_free(memory);
    return error;
}

static int in_external32(public_type given, public_type* made) {
    *made = MPIDI_UCXVMM_PUBLIC(BYTE);
    const int error = remake(MPIDI_UCXVMM_FROM_PUBLIC(Datatype, given), made);
    return error ? error : PMPI_Type_commit(made);
}

MPI_Count MPIDI_UCXVMM_size_in_file(public_type type) {
    return MPIDI_UCXVMM_external_size(1, MPIDI_UCXVMM_internal_type(type));
}

int MPIDI_UCXVMM_extent_in_file(public_type type, MPI_Aint* low, MPI_Aint* extent) {
    public_type external;
    int error = in_external32(type, &external);
    error = error ? error : PMPI_Type_get_extent(external, low, extent);
    ADIOI_Type_dispose(&external);
    return error;
}

void MPIDI_UCXVMM_forget_view(ADIO_File file) {
    if (file->is_external32) {
        ADIOI_Type_dispose(&file->ucxvmm_etype);
        ADIOI_Type_dispose(&file->ucxvmm_filetype);
    }
    file->is_external32 = false;
}

static int keep(public_type type, public_type* kept) {
    int predefined = 0;
    ADIOI_Type_ispredef(type, &predefined);
    *kept = type;
    return predefined ? MPI_SUCCESS : PMPI_Type_dup(type, kept);
}

int MPIDI_UCXVMM_set_view(ADIO_File file, ADIO_Offset start, public_type etype,
                          public_type filetype, const char* representation,
                          MPIDI_UCXVMM_PUBLIC(Info) info) {
    int error = MPI_SUCCESS;
    MPIDI_UCXVMM_forget_view(file);
    if (strcasecmp(representation, "external32") != 0) {
        ADIO_Set_view(file, start, etype, filetype, info, &error);
        return error;
    }
    file->is_external32 = true;
    error = keep(etype, &file->ucxvmm_etype);
    error = error ? error : keep(filetype, &file->ucxvmm_filetype);
    error = error ? error : in_external32(etype, &etype);
    error = error ? error : in_external32(filetype, &filetype);
    MPIDI_UCXVMM_abort_on(error); /* the other ranks would wait for this one's hints */
    ADIO_Set_view(file, start, etype, filetype, info, &error);
    ADIOI_Type_dispose(&etype);
    ADIOI_Type_dispose(&filetype);
    return error;
}

#endif
