if BUILD_CH4_NETMOD_UCXVMM

## This comes before ch4's own directory, so that our netmod_impl.h is the one found.
AM_CPPFLAGS += -I$(top_srcdir)/src/mpid/ch4/netmod/ucxvmm/include

mpi_core_sources += \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_copy_hooks.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_finalize.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_init.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_pt2pt.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_reduce_hooks.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_repairs.c \
    src/mpid/ch4/netmod/ucxvmm/ucxvmm_types.c

external_libs += -L@ucxvmm_libdir@ -lucxvmm

## The places outside the netmod where MPICH touches the user's data.
external_ldflags += -R@ucxvmm_libdir@ \
    -Wl,--wrap=MPIR_Bsend_isend \
    -Wl,--wrap=MPIR_Coll_host_buffer_alloc \
    -Wl,--wrap=MPIR_Compare_equal \
    -Wl,--wrap=MPIR_Localcopy \
    -Wl,--wrap=MPIR_Reduce_local \
    -Wl,--wrap=MPIR_Typerep_copy \
    -Wl,--wrap=MPIR_Typerep_pack \
    -Wl,--wrap=MPIR_Typerep_pack_external \
    -Wl,--wrap=MPIR_Typerep_unpack \
    -Wl,--wrap=MPIR_Typerep_unpack_external

external_ldflags += -Wl,--wrap=ucp_config_read

## The faults that ucxvmm_repairs.c and ucxvmm_finalize.c mend.
external_ldflags += \
    -Wl,--wrap=MPIDU_Sched_pt2pt_send \
    -Wl,--wrap=MPII_Typerep_convert_darray \
    -Wl,--wrap=MPIR_Isendrecv_replace_impl \
    -Wl,--wrap=MPIR_pmi_barrier

endif
