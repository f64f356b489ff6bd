/* Makes MPICH, built without GPU support of its own, put its questions about GPUs to ucxvmm. Each
 * series asks only some of them. */
#ifndef UCXVMM_MPL_H_INCLUDED
#define UCXVMM_MPL_H_INCLUDED

#ifdef MPL_HAVE_GPU
#error "ch4:ucxvmm replaces MPICH's own GPU support. Configure with --without-cuda."
#endif
#define MPL_HAVE_GPU MPL_GPU_TYPE_CUDA

int MPIDI_UCXVMM_query_support(MPL_gpu_type_t* type);
int MPIDI_UCXVMM_count_devices(int* count, int* last_device, int* last_part);
int MPIDI_UCXVMM_query_pointer(const void* address, MPL_pointer_attr_t* attributes);
/* Makes the query itself if `attributes` is null. */
int MPIDI_UCXVMM_is_device(const void* address, const MPL_pointer_attr_t* attributes);

#define MPL_gpu_query_support MPIDI_UCXVMM_query_support
#define MPL_gpu_get_dev_count MPIDI_UCXVMM_count_devices
#define MPL_gpu_query_pointer_attr MPIDI_UCXVMM_query_pointer
#define MPL_gpu_query_pointer_is_dev MPIDI_UCXVMM_is_device
#define MPL_gpu_attr_is_dev(attributes) MPIDI_UCXVMM_is_device(NULL, attributes)

#endif
