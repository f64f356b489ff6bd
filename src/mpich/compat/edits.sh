# shellcheck shell=bash disable=SC2154
# The changes to MPICH that the linker cannot make. Sourced by ucxvmm-graft, which has the functions
# that edit.

readonly public=src/include/mpi.h.in
readonly bsend=src/mpi/pt2pt/bsendutil.c
readonly requests=src/include/mpir_request.h
readonly dataloop=src/mpi/datatype/typerep/dataloop/dataloop_internal.h
readonly self=src/mpid/ch4/src/ch4_self.c
readonly windows=src/mpid/ch4/src/mpidig_win.c
readonly accesses=$netmod/ucx/ucx_rma.h
readonly io=src/mpi/romio/mpi-io
readonly drivers=src/mpi/romio/adio
readonly adio=$drivers/include/adio.h
readonly startup=src/mpi/init/mpir_init.c
readonly proxy=src/pm/hydra/proxy/pmip_cb.c
readonly partitioned=src/mpid/ch4/src/mpidig_part

# MPICH stops at an assertion when a program exceeds one of these. A request's handle has bits for
# a million in each pool, which 4.2 does not use.
raise_limits() {
    edit $requests '/^#define REQUEST_NUM_INDICES /' 's/ 1024$/ 4096/' ' 4096$'
    edit $dataloop '/^#define MPII_DATALOOP_MAX_DATATYPE_DEPTH /' 's/ 16$/ 1024/' ' 1024$'
}

# See ucxvmm_self.h.
keep_errors_of_copies() {
    local copy='^( *)(mpi_errno = )?MPIR_Localcopy\('
    edit $self '1,$' "s/$copy/\\1const int copy_error = MPIDI_UCXVMM_copy_to_self(/"'
        s/^( *status[.]MPI_ERROR = )MPI_SUCCESS; \\$/\1copy_error; \\/' copy_to_self '= copy_error;'
    include_self $self
    edit_bindings "$copy|COPY_OR_FAIL" '1,$' "s/$copy/\\1MPIDI_UCXVMM_COPY_OR_FAIL(/"
}

# MPID_Startall is inline, and tells the netmod nothing of where its requests end.
batch_startall() {
    edit_calls 'Startall\(' 's/= MPID_Startall\(count/= MPIDI_UCXVMM_startall(count/' UCXVMM_startall
}

# MPICH takes MPI_BOTTOM for a null pointer in some of the calls that pack. This gives them the
# check that a send has.
allow_packing_at_bottom() {
    local check='s/ARGNULL\((SIDE)buf, "SIDEbuf",/USERBUFFER(\1buf, \1count, datatype,/'
    edit_calls 'Pack(_external)?(_c)?\(' "${check//SIDE/in}" 'USERBUFFER\(inbuf'
    edit_calls Unpack "${check//SIDE/out}" 'USERBUFFER\(outbuf'
}

# The first rank of an exclusive scan gets no result, so it may pass a null pointer. MPICH would
# refuse that, and leave the others waiting.
allow_no_first_result() {
    local test='if (comm_ptr->rank != 0 || sendbuf == MPI_IN_PLACE)'
    edit_calls 'Exscan|Iexscan' "s/^( *)(MPIR_ERRTEST_USERBUFFER\\(recvbuf.*)/\\1$test { \\2 }/" \
        'rank != 0 .*USERBUFFER\(recvbuf'
}

# When a rank exits early, mpiexec kills the others and counts those as successful. In 4.2 their
# deaths then do the same for the first, and the failed job reports success.
keep_exit_status() {
    edit $proxy '1,$' 's/if \(p != &/if (p->exit_status == PMIP_EXIT_STATUS_UNSET \&\& p != \&/' \
        'UNSET && p != &'
}

# PyTorch looks for the macro in mpi.h, and some programs ask before MPI_Init. The m4 variable is
# empty for other devices.
announce_cuda() {
    grep -q ucxvmm $public ||
        edit $public '/^#define MPIX_GPU_SUPPORT_CUDA /' 'i @ucxvmm_in_mpi_h@' ucxvmm_in_mpi_h
    edit_calls GPU_query_support \
        's/^( *)(MPIR_ERRTEST_INITIALIZED_ORDIE)/\1if (MPIDI_UCXVMM_answer_early(gpu_type, is_supported)) return MPI_SUCCESS; \2/' \
        answer_early
}

# MPICH's configure writes the Fortran bindings of the calls that we add. MPIX_Wait_enqueue would
# null the handle of a persistent request, the waits would pass over the handler of its communicator,
# and a queued receive would refuse wildcards and MPI_PROC_NULL.
start_on_streams() {
    local prefix
    for prefix in MPIX PMPIX; do
        grep -q " ${prefix}_Start_enqueue" $public || edit $public '/^#include <mpi_proto.h>/' "a \\
int ${prefix}_Start_enqueue(MPI_Request *request) MPICH_API_PUBLIC;\\
int ${prefix}_Startall_enqueue(int count, MPI_Request array_of_requests[]) MPICH_API_PUBLIC;" Start_enqueue
    done
    edit_calls Wait_enqueue 's/Err_return_comm\(0,/Err_return_comm(MPIDI_UCXVMM_comm_of(1, request),/
        s/MPID_Wait_enqueue\(request_ptr,/MPID_Waitall_enqueue(1, request,/
        /^ *\*request = MPI_REQUEST_NULL;/d' UCXVMM_comm_of MPID_Waitall_enqueue
    edit_calls Waitall_enqueue \
        's/Err_return_comm\(0,/Err_return_comm(MPIDI_UCXVMM_comm_of(count, array_of_requests),/' UCXVMM_comm_of
    edit_calls '(Recv|Irecv)_enqueue' 's/ERRTEST_(SEND_)?(RANK|TAG)\(/ERRTEST_RECV_\2(/' RECV_RANK RECV_TAG
}

# With MPI_BUFFER_AUTOMATIC, MPICH forgets a send that is still under way. It leaks the data, and
# a flush does not wait for it. Any other flush would write to the GPU memory for which
# ucxvmm_attach.c has a stand-in, and a nonblocking one completes anew in each poll. A count would be
# cut to 32 bits.
mend_buffered_sends() {
    local count='s/(const void \*(buf)?, )int( count)?, MPI_Datatype/\1MPI_Aint\3, MPI_Datatype/'
    edit $bsend '/^static void bsend_auto_reap.*\)$/,/^}/' \
        's/if \((MPIR_Request_is_complete\(elt->req\))\) /if (!\1) continue; /' '\) continue; '
    edit $bsend '/^static int bsend_flush_user.*\)$/,/^}/' 's/void \*b;/void *b, *place = user->buffer;/
        s/attach_user\(user, b, s\);/attach_user(user, place, s); user->origbuffer = b;/' 'place =' 'origbuffer = b'
    edit $bsend '1,$' 's/^( *)(MPIR_Request_complete\((state.*->req)\);)/\1if (!MPIR_Request_is_complete(\3)) \2/' \
        'is_complete\(state->req' 'is_complete\(states'
    edit $bsend '1,$' "$count" 'Bsend_isend\(const void \*buf, MPI_Aint'
    edit src/include/mpir_bsend.h '1,$' "$count" 'Bsend_isend\(const void \*buf, MPI_Aint'
}

# See ucxvmm_requests.c. MPI_Testall would also leave persistent requests active if its last batch had
# none, and one for MPI_PROC_NULL would never become active.
mend_persistent_requests() {
    local start='preq->kind == MPIR_REQUEST_KIND__PREQUEST_RECV ? MPIR_Request_create_null_recv()'
    start+=' : MPIR_Request_create_complete(MPIR_REQUEST_KIND__SEND)'
    edit_calls Request_get_status 's/= (MPIR_Test(all|any|some)?)\(/= MPIDI_UCXVMM_LOOK(\1, /' UCXVMM_LOOK
    edit src/mpi/request/request_impl.c '/^int MPIR_Testall\(/,/^}/' \
        's/if \((ignoring_status && \(requests_property)/if (count <= MPIR_CVAR_REQUEST_BATCH_SIZE \&\& \1/' 'count <= MPIR_CVAR'
    edit src/mpid/ch4/src/ch4_startall.h '/rank\) == MPI_PROC_NULL\)/,+1' \
        "s/^( *)(goto fn_exit;)/\\1{ preq->u.persist.real_request = $start; \\2 }/" null_recv
}

# A partitioned receive would look for the wrong context on an intercommunicator. MPI_PROC_NULL would
# be taken for a rank. The series keep the peer in different places, so it goes into the status too.
mend_partitioned_messages() {
    local nobody='if (request->status.MPI_SOURCE == MPI_PROC_NULL) { MPIR_cc_set(request->cc_ptr, 0);'
    nobody+=' if (request->kind == MPIR_REQUEST_KIND__PART_SEND)'
    nobody+=' MPIR_cc_set(\&MPIDIG_PART_REQUEST(request, u.send).ready_cntr, request->u.part.partitions + 1); }'
    edit $partitioned.c '1,$' 's/(recv.context_id\) = |\(source, tag, )comm->context_id/\1comm->recvcontext_id/
        s/^( *)(req->u.part.partitions = )/\1req->status.MPI_SOURCE = rank; \2/
        s/^( *)(CH4_CALL\(am_send_hdr\(dest)/\1if (dest != MPI_PROC_NULL) \2/
        s/^( *)(if \(unexp_req\))/\1if (source == MPI_PROC_NULL) { MPIR_Status_set_procnull(\&(*request)->status); } else \2/' \
        '= comm->recvcontext_id' 'tag, comm->recvcontext_id' '= rank; req' 'dest != MPI_PROC_NULL' set_procnull
    edit $partitioned.h '1,$' "s/MPIR_cc_set\\(request->cc_ptr, 1\\);$/& $nobody/" '== MPI_PROC_NULL'
}

# A window's id comes from the context id of the program's communicator, which may be freed and its
# id used again. Two windows would then be taken for one. A window's own duplicate lasts as it does.
keep_windows_apart() {
    edit $windows '/= MPIDIG_generate_win_id/' 's/\(comm_ptr\)/(win_comm_ptr)/' '\(win_comm_ptr\)'
}

# A put that completes at once would make a local flush pass over the gets and puts before it.
keep_local_flushes() {
    local local_flush=MPIDI_UCX_WIN_SYNC_FLUSH_LOCAL
    edit "$accesses" '1,$' "s/^( *)(.*need_sync) = (MPIDI_UCX_WIN_SYNC_FLUSH);/\\1\\2 = \\2 == $local_flush ? $local_flush : \\3;/" \
        "== $local_flush [?]"
}

# Shutting down would forget the pair types, so that a later session gave their handles to the
# program's types. A session that never made MPI_COMM_WORLD would have no UCP worker.
mend_sessions() {
    edit src/mpi/datatype/typeutil.c '1,$' '/^ *mpi_pairtypes\[i\].dtype = MPI_DATATYPE_NULL;/d' \
        '!pairtypes\[.*\].dtype = '
    edit $startup '1,$' 's/(need_init_builtin_comms = is_world_model);/\1 || MPIDI_UCXVMM_NEEDS_WORLD;/' NEEDS_WORLD
    include_self $startup
}

# A rank that waits for another group's leader would poll UCX alone, and move no GPU data meanwhile.
progress_while_connecting() {
    edit "$netmod/ucx/ucx_spawn.c" '1,$' 's/ucp_worker_progress\(.*\);/MPIDI_progress_test_vci(vci);/' \
        UCX_dynamic_recv '!ucp_worker_progress'
}

# To write around gaps, ROMIO reads across them and writes all back. Past the end of the file it would
# write what its buffer held before, from the heap or from another write.
clear_sieves() {
    local file
    for file in "$drivers"/{common/ad_{write_str,write_coll,iwrite_coll},ad_nfs/ad_nfs_write}.c \
        "$drivers"/{ad_gpfs/ad_gpfs_wrcoll,ad_lustre/ad_lustre_wr{str,coll}}.c; do
        edit "$file" '1,$' 's/(eadContig\(fd|read\(fd->fd_sys), ((vars->)?write_?buf), ([a-z_]+)/\1, memset(\2, 0, \4), \4/' \
            ', memset\('
    done
}

# The driver for NFS would go on after a failed read, a byte further back, and take a short write for
# a whole one. Before 5.0, MPI_File_iwrite_shared would pass over the error handler.
keep_errors_of_files() {
    edit $drivers/ad_nfs/ad_nfs_read.c '/^void ADIOI_NFS_ReadContig/,/^}/' \
        's/^( *)(if \(err == 0\))/\1if (err == -1) return; \2/' 'err == -1\) return;'
    edit $drivers/ad_nfs/ad_nfs_write.c '1,$' \
        's/err = (write\(fd->fd_sys, writebuf, writebuf_len\));/errno = ENOSPC; err = \1 == writebuf_len ? 0 : -1;/' \
        '== writebuf_len [?]' '!= write\(fd->fd_sys, writebuf, writebuf_len\);'
    [[ -f $io/io_impl.c ]] || edit $io/iwrite_sh.c '/ shared_fp, request, &error_code/' \
        's/&error_code\);$/& if (error_code) { error_code = MPIO_Err_return_file(adio_fh, error_code); }/' return_file
}

# See ucxvmm_f08.py. MPICH's own type for a section is wrong for a face such as a(1, :, :). The
# generator would also make every file call with a large count fail, and in 4.2 add one to an index that
# is MPI_UNDEFINED.
mend_f08() {
    local generator=maint/local_python/binding_f08.py wrappers=src/binding/fortran/use_mpi_f08/wrappers_c/cdesc.h
    edit $generator '1,$' 's/^    (cdesc_name = get_cdesc_name)/    ucxvmm_f08.take_sections(func, code_list, end_list); \1/
        s/use_list.append\("err = MPIR_Dist_graph_neighbors_count_c.*/ucxvmm_f08.count_neighbours(use_list, uses)/
        s/"%s = %s \+ 1" % \((p..name..), arg\)/"{0} = {1} + merge(1, 0, {1} >= 0)".format(\1, arg)/
        s/^import re$/&; from local_python import ucxvmm_f08/' \
        take_sections cdesc_create_datatype count_neighbours 'import ucxvmm_f08' 'merge\(1, 0|== MPI_UNDEFINED'
    edit $generator "/^    if re.match\\(r'MPI_File_', func/,+1" 's/if is_large:/if False:/' 'if False:'
    grep -q ucxvmm $wrappers || edit $wrappers '/^#include "cdesc_proto.h"/' \
        'a #include "../../../../mpid/ch4/netmod/ucxvmm/ucxvmm_sections.h"' ucxvmm_sections
}

# Asked for the first part of a shared window of one rank, 4.2 would find none.
find_first_part() {
    edit ${windows%.c}.h '/ MPIDIG_win_shared_query_self\(MPIR_Win/,/^}/' \
        's/if \((rank == win->comm_ptr->rank)\)/if (\1 || win->comm_ptr->local_size == 1)/' 'local_size == 1'
}

# The reduce-scatters for operations that do not commute would step by a type's true extent.
step_by_extent() {
    local name
    for name in reduce_scatter{/reduce_scatter,_block/reduce_scatter_block}_intra \
        ireduce_scatter{/ireduce_scatter,_block/ireduce_scatter_block}_intra_sched; do
        edit "src/mpi/coll/${name}_noncommutative.c" '1,$' 's/, true_extent \* total_count/, span + true_extent * total_count/
            s/&true_extent\);$/& const MPI_Aint span = true_extent; MPIR_Datatype_get_extent_macro(datatype, true_extent);/' \
            ', span [+] ' 'span = true_extent'
    done
}

# Freeing a request may call the program, which may call MPI. The request is no longer in use by then.
call_back_unlocked() {
    local lines='/ MPIR_Request_free_with_safety\(MPIR_Request/,/^}/' lock
    lock=$(sed -nE "${lines}s/^ *MPID_THREAD_CS_ENTER//p" $requests)
    local around="if (unlock) MPID_THREAD_CS_EXIT$lock \\2 if (unlock) MPID_THREAD_CS_ENTER$lock }"
    edit $requests "$lines" \
        "s/^( *)(mpi_errno = MPIR_Grequest_free\\(req\\);)/\\1{ const bool unlock = need_safety; $around/
        s/^( *)(MPIR_Comm_release\\(req->comm\\);)/\\1{ const bool unlock = need_safety \\&\\& MPIR_Object_get_ref(req->comm) == 1; $around/" \
        'EXIT\(VCI.*Grequest_free' 'EXIT\(VCI.*Comm_release'
}

# edit_io FOUND REPLACEMENT PATTERN
# In whichever of ROMIO's calls have it: 5.0 has one file where the others have one for each call.
edit_io() {
    local file files
    mapfile -t files < <(grep -slE -- "$1|$3" $io/*.c)
    [[ ${#files[@]} != 0 || $rehearsal == no ]] || lacks $io "$3"
    for file in "${files[@]}"; do
        edit "$file" '1,$' "s/$1/$2/" "$3"
    done
}

# See ucxvmm_in_romio.h.
take_over_external32() {
    grep -q ucxvmm $adio ||
        edit $adio '/^ *int is_external32;/' 'a \    MPI_Datatype ucxvmm_etype, ucxvmm_filetype;' ucxvmm_etype
    grep -q ucxvmm $io/mpioimpl.h || edit $io/mpioimpl.h '/^#include "mpiu_external32.h"/' \
        'a #include "../../../mpid/ch4/netmod/ucxvmm/ucxvmm_in_romio.h"' ucxvmm_in_romio
    edit_io 'if \(adio_fh->is_external32\)' 'if (MPIDI_UCXVMM_ROMIO_CONVERTS(adio_fh))' UCXVMM_ROMIO_CONVERTS
    edit_io 'MPI_Type_size_x\(datatype,' 'MPIDI_UCXVMM_SIZE(adio_fh, datatype,' UCXVMM_SIZE
    edit_io 'PMPI_Type_get_extent\(datatype,' 'MPIDI_UCXVMM_EXTENT(adio_fh, datatype,' UCXVMM_EXTENT
    edit_io 'ADIO_Set_view\(adio_fh,' 'MPIDI_UCXVMM_SET_VIEW(datarep, adio_fh,' UCXVMM_SET_VIEW
    edit_io '(ispredef\(|dup\(|\(1, |type = )adio_fh->(etype|filetype)\b' '\1MPIDI_UCXVMM_GIVEN(adio_fh, \2)' UCXVMM_GIVEN
    edit_io '(request_create\(&adio_fh, )(nbytes|bufsize)' '\1MPIDI_UCXVMM_moved(error_code, \&status)' UCXVMM_moved
}

# edit_all REHEARSAL
edit_all() {
    local rehearsal=$1
    raise_limits
    keep_errors_of_copies
    batch_startall
    allow_packing_at_bottom
    allow_no_first_result
    keep_exit_status
    announce_cuda
    start_on_streams
    mend_buffered_sends
    mend_persistent_requests
    mend_partitioned_messages
    keep_windows_apart
    keep_local_flushes
    mend_sessions
    progress_while_connecting
    clear_sieves
    keep_errors_of_files
    widen_all
    mend_f08
    find_first_part
    step_by_extent
    call_back_unlocked
    take_over_external32
}
