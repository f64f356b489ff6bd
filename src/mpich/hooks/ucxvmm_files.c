/* MPI-IO on GPU memory. Every read and write of ROMIO's ends in the table of its file system's
 * driver. A file gets a table of ours, which stands before the driver's. */
#include "ucxvmm_impl.h"

#ifdef HAVE_ROMIO

#include <pthread.h>

#include "ucxvmm_files.h"

MPIDI_UCXVMM_HOOK(ADIO_Open);
MPIDI_UCXVMM_HOOK(ADIO_Close);

DEFINE_ENTRIES(Contig, MPIDI_UCXVMM_access_file, MPIDI_UCXVMM_start_access)
DEFINE_ENTRIES(Strided, MPIDI_UCXVMM_access_file, MPIDI_UCXVMM_start_access)
DEFINE_ENTRIES(StridedColl, MPIDI_UCXVMM_access_file, MPIDI_UCXVMM_start_access)

/* ROMIO allocates the buffer for collectives at the open, and would overrun it after a later hint.
 * Some drivers have a window on it, which they make anew. */
static void set_info(ADIO_File file, PUBLIC(Info) info, int* error) {
    MPIDI_UCXVMM_finish_file_collectives(file);
    const bool has_buffer = file->hints->initialized;
    const int before = file->hints->cb_buffer_size;
    driver_of(file)->ADIOI_xxx_SetInfo(file, info, error);
    if (has_buffer && file->hints->cb_buffer_size > before) {
        ADIOI_OneSidedCleanup(file);
        file->io_buf = ADIOI_Realloc(file->io_buf, file->hints->cb_buffer_size);
    }
}

/* One for each driver, kept for good. ROMIO opens a file's shared pointer with the file's table. */
static ADIOI_Fns* table_for(ADIOI_Fns* driver) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static struct table* tables;
    pthread_mutex_lock(&mutex);
    struct table* table = tables;
    while (table && table->driver != driver && &table->ours != driver) {
        table = table->next;
    }
    if (!table) {
        table = MPL_direct_malloc(sizeof(*table));
        if (!table) {
            MPIDI_UCXVMM_abort(MPIDI_UCXVMM_error(UCXVMM_ERR_MEMORY, "out of memory for a file"));
        }
        *table = (struct table){*driver, driver, tables};
        INSTALL_ENTRIES(Contig, table->ours);
        INSTALL_ENTRIES(Strided, table->ours);
        INSTALL_ENTRIES(StridedColl, table->ours);
        table->ours.ADIOI_xxx_SetInfo = set_info;
        tables = table;
    }
    pthread_mutex_unlock(&mutex);
    return &table->ours;
}

MPI_File __wrap_ADIO_Open(PUBLIC(Comm) given, PUBLIC(Comm) comm, const char* name, int file_system,
                          ADIOI_Fns* driver, int mode, ADIO_Offset displacement,
                          PUBLIC(Datatype) element, PUBLIC(Datatype) view, PUBLIC(Info) info,
                          int permissions, int* error) {
    return __real_ADIO_Open(given, comm, name, file_system, table_for(driver), mode, displacement,
                            element, view, info, permissions, error);
}

void __wrap_ADIO_Close(ADIO_File file, int* error) {
    MPIDI_UCXVMM_forget_file_collectives(file);
    __real_ADIO_Close(file, error);
    MPIDI_UCXVMM_forget_view(file);
}

#endif
