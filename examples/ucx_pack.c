/* ucxvmm without MPI: gets a column of a GPU matrix ready for UCX. It is packed on the GPU if the
 * NIC can read GPU memory, and otherwise into host memory. */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucxvmm/ucxvmm.h>

enum { EDGE = 256 };

static void check(int failed, const char* what) {
    if (failed) {
        (void)fprintf(stderr, "ucx_pack: %s failed. %s\n", what, ucxvmm_last_error());
        exit(1);
    }
}

static ucp_context_h start_ucx(void) {
    const ucp_params_t parameters = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                     .features = UCP_FEATURE_RMA};
    ucp_config_t* config = NULL;
    ucp_context_h context = NULL;
    check(ucp_config_read(NULL, NULL, &config), "ucp_config_read");
    check(ucxvmm_configure_ucx(config), "ucxvmm_configure_ucx");
    check(ucp_init(&parameters, config, &context), "ucp_init");
    ucp_config_release(config);
    return context;
}

int main(void) {
    static int values[EDGE * EDGE];
    int on_host[EDGE];
    for (int i = 0; i < EDGE * EDGE; ++i) {
        values[i] = i;
    }
    CUcontext gpu = NULL;
    CUdeviceptr matrix = 0;
    CUdeviceptr on_gpu = 0;
    check(cuInit(0) || cuDevicePrimaryCtxRetain(&gpu, 0) || cuCtxSetCurrent(gpu) ||
              cuMemAlloc(&matrix, sizeof(values)) || cuMemAlloc(&on_gpu, sizeof(on_host)) ||
              cuMemcpy(matrix, (CUdeviceptr)values, sizeof(values)) || cuCtxSynchronize(),
          "CUDA");

    ucxvmm_layout* cell = NULL;
    ucxvmm_layout* column = NULL;
    check(ucxvmm_layout_bytes(sizeof(int), &cell) ||
              ucxvmm_layout_strided(EDGE, EDGE * sizeof(int), cell, &column),
          "making the layout");

    ucp_context_h ucx = start_ucx();
    void* packed = (void*)on_gpu;
    ucxvmm_registration* registration = NULL;
    if (ucxvmm_register(ucx, packed, sizeof(on_host), &registration) != UCXVMM_OK) {
        printf("staging on the host: %s\n", ucxvmm_last_error());
        packed = on_host;
        check(ucxvmm_register(ucx, packed, sizeof(on_host), &registration), "ucxvmm_register");
    }
    check(ucxvmm_pack((int*)matrix + 3, column, 0, ucxvmm_layout_size(column), packed),
          "ucxvmm_pack");
    /* Here `packed` and ucxvmm_registration_handle(registration) would go to ucp_put_nbx(). */

    int last = 0;
    check(cuMemcpy((CUdeviceptr)&last, (CUdeviceptr)((int*)packed + EDGE - 1), sizeof(last)),
          "cuMemcpy");
    printf("column 3 ends in %d\n", last);

    ucxvmm_deregister(registration);
    ucp_cleanup(ucx);
    ucxvmm_layout_free(column);
    ucxvmm_layout_free(cell);
    return 0;
}
