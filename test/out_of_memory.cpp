// Fails each allocation of ucxvmm_unpack in turn. Without MPI that is an error, and does not end
// the process. Prints what it finds, for test/shell/programs.sh.
#include <ucxvmm/ucxvmm.h>

#include <cstdio>

#include "test/mpi/allocations.hpp"
#include "test/support/gpu.hpp"

int main() {
    constexpr std::size_t kBytes = 1000;
    const kit::Bytes bytes = kit::pattern(kBytes, 1);
    const kit::Bytes later = kit::pattern(kBytes, 2);
    ucxvmm_layout* layout = nullptr;
    ucxvmm_layout_bytes(kBytes, &layout);
    int refused = 0;
    int wrong = 0;
    for (int skip = 0, reached = 1; reached != 0; ++skip) {
        kit::use_gpu(0);
        {
            kit::Memory target(kit::Kind::device, kBytes);
            const kit::Memory other(kit::Kind::device, kBytes);
            ucxvmm_code code = UCXVMM_OK;
            {
                const kit::Allocations allocations(skip);
                code = ucxvmm_unpack(bytes.data(), target.data(), layout, 0, kBytes);
                reached = allocations.failed() ? 1 : 0;
            }
            refused += code == UCXVMM_ERR_MEMORY ? 1 : 0;
            wrong += code == UCXVMM_ERR_MEMORY || target.read() == bytes ? 0 : 1;
            // The next call must not carry out what the failed one left.
            target.write(later);
            ucxvmm_unpack(bytes.data(), other.data(), layout, 0, kBytes);
            wrong += other.read() == bytes && target.read() == later ? 0 : 1;
        }
        kit::check(cuDevicePrimaryCtxReset(0));
    }
    ucxvmm_layout_free(layout);
    std::printf("refused=%d wrong=%d\n", refused, wrong);
    return 0;
}
