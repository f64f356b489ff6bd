/* Programs written for Open MPI look here for MPIX_CUDA_AWARE_SUPPORT and
 * MPIX_Query_cuda_support(). */
#include <mpi.h>
