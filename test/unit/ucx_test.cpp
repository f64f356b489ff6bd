// Registration with the real UCX: its CUDA domain on a GPU, and its verbs domain on a NIC.
#include <dlfcn.h>
#include <uct/api/uct.h>
#include <unistd.h>

#include <cstring>

#include "layout/host_copy.hpp"
#include "registration/ucx_options.hpp"
#include "test/support/checks.hpp"
#include "test/unit/ucx_context.hpp"

namespace {

uct_md_h cuda_domain = nullptr;

}  // namespace

// Stands between UCP and UCT, to get at the domain that UCP opens with the options applied.
ucs_status_t uct_md_open(uct_component_h component, const char* md_name,
                         const uct_md_config_t* config, uct_md_h* md_p) {
    const ucs_status_t status = reinterpret_cast<decltype(&uct_md_open)>(
        dlsym(RTLD_NEXT, "uct_md_open"))(component, md_name, config, md_p);
    if (status == UCS_OK && std::strcmp(md_name, "cuda_cpy") == 0) {
        cuda_domain = *md_p;
    }
    return status;
}

namespace ucxvmm::registration {
namespace {

using layout::address_of;

constexpr std::int64_t kMiB = 1 << 20;

struct Seen {
    Range range;
    Range dmabuf;
};

// What UCX would register for a request. UCX 1.13's header ends before the dmabuf's fields.
Seen ask_ucx(Range request) {
    struct {
        std::uint64_t fields = 0b111100;
        std::uint64_t type_and_device = 0;
        std::int64_t base = 0;
        std::int64_t length = 0;
        int dmabuf = -1;
        std::int64_t offset = 0;
    } answer;
    EXPECT_EQ(uct_md_mem_query(cuda_domain, layout::pointer_to(request.begin),
                               static_cast<std::size_t>(request.size()),
                               reinterpret_cast<uct_md_mem_attr_t*>(&answer)),
              UCS_OK);
    const std::int64_t first = request.begin - answer.offset;
    const Seen seen{{answer.base, answer.base + answer.length},
                    {first, first + lseek(answer.dmabuf, 0, SEEK_END)}};
    close(answer.dmabuf);
    return seen;
}

TEST(Ucx, F2_F3_ItsRangeFallsShortByDefaultAndCoversUnderOurOptions) {
    if (const UcxFacts ucx = probe_ucx();
        !ucx.knows_cuda || std::strcmp(ucp_get_version_string(), "1.22.0") != 0) {
        GTEST_SKIP() << "needs a GPU and UCX 1.22.0 with CUDA";
    }
    const kit::Memory memory(kit::Kind::vmm, 4 * kMiB);
    const std::int64_t base = address_of(memory.data());
    for (const bool configured : {false, true}) {
        const UcxContext context(configured);
        for (const Range request :
             {Range{base, base + 4 * kMiB}, Range{base + 3 * kMiB / 2, base + 5 * kMiB / 2}}) {
            const Seen seen = ask_ucx(request);
            EXPECT_EQ(seen.range.covers(request), configured);
            EXPECT_EQ(seen.dmabuf.covers(request), configured);
            EXPECT_FALSE(seen.dmabuf.empty());
        }
    }
}

class Verbs : public testing::Test {
  protected:
    void SetUp() override {
        if (probe_nics().empty()) {
            GTEST_SKIP() << "needs an RDMA device";
        }
    }

    // The bytes that registering pins, or -1 if it is refused.
    static std::int64_t pinned_by_registering(kit::Kind kind) {
        const UcxContext context;
        const kit::Memory memory(kind, 4 * kMiB);
        const std::int64_t before = kit::pinned_bytes();
        ucxvmm_registration* registration = nullptr;
        const ucxvmm_code code =
            ucxvmm_register(context.handle, memory.data(), memory.size(), &registration);
        EXPECT_TRUE(code == UCXVMM_OK || code == UCXVMM_ERR_UNSUPPORTED) << ucxvmm_last_error();
        const std::int64_t pinned = kit::pinned_bytes() - before;
        ucxvmm_deregister(registration);
        return code == UCXVMM_OK ? pinned : -1;
    }
};

TEST_F(Verbs, HostMemoryIsPinned) {
    EXPECT_GE(pinned_by_registering(kit::Kind::host), 4 * kMiB);
}

TEST_F(Verbs, F5_ManagedMemoryIsRegisteredOnDemand) {
    if (!abilities().on_demand || !abilities().ucx_keeps_to_handles) {
        GTEST_SKIP() << "needs ODP and UCX 1.16 or later";
    }
    EXPECT_EQ(pinned_by_registering(kit::Kind::managed), 0);
}

TEST_F(Verbs, F5_ManagedMemoryIsRefusedWithoutOdp) {
    if (abilities().on_demand && abilities().ucx_keeps_to_handles) {
        GTEST_SKIP() << "needs a NIC without ODP";
    }
    EXPECT_EQ(pinned_by_registering(kit::Kind::managed), -1);
}

}  // namespace
}  // namespace ucxvmm::registration
