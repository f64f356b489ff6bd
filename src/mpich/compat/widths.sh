# shellcheck shell=bash disable=SC2154
# Counts, lengths and positions that MPICH would keep in 32 bits. Sourced by ucxvmm-graft.

# widen FILE NAMES [SCRIPT PATTERN]
# Makes MPI_Aints of the variables and members with those names, which are set apart by "|", and runs the script.
widen() {
    local narrow='^( +)(register )?(int|unsigned) ' name="\\*?($2)(\\[2\\]| = 0)?"
    edit "$1" '1,$' ":again
        s/$narrow([^;]*, )?($name), ([^;]*;)/\\1\\3 \\4\\8 MPI_Aint \\5;/
        s/$narrow([^;]*), ($name);/\\1\\3 \\4; MPI_Aint \\5;/
        s/$narrow($name);/\\1MPI_Aint \\4;/
        t again
        ${3-}" "!$narrow([^;]*, )?${name}[,;]" "(MPI_Aint|MPI_Count|ADIO_Offset) .*\\b($2)\\b" "${@:4}"
}

# ROMIO's collectives would keep the length of a piece of a view in 32 bits.
widen_file_collectives() {
    local name
    for name in write iwrite iread; do
        widen "$drivers/common/ad_${name}_coll.c" 'req_len|tmp_len|tmp' \
            's/tmp_len = \(int \*\) (.*)sizeof\(int\)/tmp_len = \1sizeof(*tmp_len)/
            s/\(unsigned\) req_len/req_len/' '(ADIO_Offset|MPI_Aint|MPI_Count) .*req_len[,;]'
    done
}

# In a view of over 2^31 elements, an independent access would go to the wrong place.
widen_strided_files() {
    local file names='n_etypes_in_filetype|st_n_filetypes|buf_count|b_count|bufsize|req_len|bwr_size|new_bwr_size'
    for file in "$drivers"/{common/ad_{read,write}_str{,_naive},ad_nfs/ad_nfs_{read,write},ad_lustre/ad_lustre_wrstr}.c; do
        widen "$file" "$names" \
            's/\((int|unsigned)\) (req_len|userbuf_off|etype_|buftype_size|\(offset %|\(num \+)/\2/g' '!\(unsigned\) [a-z]'
    done
}

widen_collectives() {
    local name
    for name in reduce_scatter/reduce_scatter_int{ra_{pairwise,recursive_{doubling,halving}},er_remote_reduce_local_scatter} \
        ireduce_scatter/ireduce_scatter_int{ra_sched_pairwise,er_sched_remote_reduce_local_scatterv} \
        ireduce_scatter_block/ireduce_scatter_block_intra_sched_{pairwise,recursive_halving}; do
        widen "src/mpi/coll/$name.c" 'total_count|disps|dis|blklens|send_cnt|recv_cnt' \
            '/\bdisps\b/s/\bint( \*,|\))/MPI_Aint\1/g
            s/Type_indexed_impl/Type_indexed_large_impl/' '!disps.*sizeof\(int|Type_indexed_impl'
    done
    widen src/mpi/coll/igather/igather_intra_sched_binomial.c tmp_buf_size
}

widen_datatypes() {
    local loops=src/mpi/datatype/typerep/dataloop
    widen $loops/dataloop_create_struct.c 'nr_blks|first_ind'
    widen $loops/segment_flatten.c 'index|last_idx|i'
    edit $loops/veccpy.h '1,$' 's/MPIR_Assert\([a-z_]+ <= INT_MAX\);//
        s/= \(int\)(total_count|nelms)/= \1/' '!INT_MAX|\(int\)'
}

widen_all() {
    widen_file_collectives
    widen_strided_files
    widen_collectives
    widen_datatypes
    widen src/mpid/ch4/src/ch4_types.h 'origin_count|target_count'
}
