// Registration with the real UCX: its CUDA domain on a GPU, and its verbs domain on a NIC.
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <uct/api/uct.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "layout/host_copy.hpp"
#include "registration/registrar.hpp"
#include "registration/ucx_options.hpp"
#include "test/support/checks.hpp"
#include "test/unit/ucx_context.hpp"

namespace {

uct_md_h cuda_domain = nullptr;
std::string watched_domain;
const char* watched_option = "";
std::string watched_value;
int registrations = 0;

template <class Function>
Function* next(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

// These stand between UCP and UCT, to see what gets through.
ucs_status_t uct_md_open(uct_component_h component, const char* md_name,
                         const uct_md_config_t* config, uct_md_h* md_p) {
    const ucs_status_t status =
        next<decltype(uct_md_open)>(__func__)(component, md_name, config, md_p);
    if (status == UCS_OK && std::strcmp(md_name, "cuda_cpy") == 0) {
        cuda_domain = *md_p;
    }
    if (std::array<char, 64> value{}; watched_domain == md_name) {
        uct_config_get(const_cast<uct_md_config_t*>(config), watched_option, value.data(),
                       value.size());
        watched_value = value.data();
    }
    return status;
}

ucs_status_t uct_md_mem_reg(uct_md_h md, void* address, size_t length, unsigned flags,
                            uct_mem_h* memh_p) {
    ++registrations;
    return next<decltype(uct_md_mem_reg)>(__func__)(md, address, length, flags, memh_p);
}

extern "C" ucs_status_t uct_md_mem_reg_v2(uct_md_h md, void* address, size_t length,
                                          const void* parameters, uct_mem_h* memh_p) {
    ++registrations;
    return next<decltype(uct_md_mem_reg_v2)>(__func__)(md, address, length, parameters, memh_p);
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
    if (kit::simulated() || !probe_ucx(UcxContext().handle).knows_cuda ||
        std::strcmp(ucp_get_version_string(), "1.22.0") != 0) {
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

// What a domain is opened with, in a context that has these options of the caller's.
std::string value_at_open(const char* domain, const char* option,
                          const std::map<std::string, std::string>& own = {}) {
    watched_domain = domain;
    watched_option = option;
    watched_value.clear();
    const UcxContext context(true, own);
    watched_domain.clear();
    return watched_value;
}

TEST(AnyUcx, AnOptionIsSetByTheNameThatHasAnEffect) {
    const std::string key = Component("posix", "POSIX_").set("USE_PROC_LINK", "n");
    EXPECT_EQ(value_at_open("posix", "USE_PROC_LINK"), "y");
    EXPECT_EQ(value_at_open("posix", "USE_PROC_LINK", {{key, "n"}}), "n");
    EXPECT_EQ(Component("posix", "POSIX_").set("NO_SUCH_OPTION", "n"), "");
}

// UCX is told that the memory is the host's, which every domain takes and its cache serves.
Handle map_as_gpu_memory(const UcxContext& context, void* data, std::int64_t size) {
    return ucx_mapper(context.handle,
                      {})({{address_of(data), address_of(data) + size}, Type::device});
}

TEST(AnyUcx, ItsCacheNeverAnswersForGpuMemory) {
    const UcxContext context;
    kit::Bytes memory(kMiB);
    registrations = 0;
    const Handle in_use = map_as_gpu_memory(context, memory.data(), kMiB);
    const int fresh = std::exchange(registrations, 0);
    if (fresh == 0) {
        GTEST_SKIP() << "needs a domain that registers, which in this UCX takes a NIC";
    }
    map_as_gpu_memory(context, memory.data(), kMiB);
    EXPECT_EQ(registrations, fresh);
}

#define NEEDS_UCX_WITH_CUDA()                          \
    if (Component("cuda_cpy", "").domains().empty()) { \
        GTEST_SKIP() << "needs a UCX with CUDA";       \
    }

TEST(Ucx, ItsCudaDomainKeepsToTheRange) {
    NEEDS_UCX_WITH_CUDA();
    EXPECT_EQ(value_at_open("cuda_cpy", "REG_WHOLE_ALLOC"), "off");
}

TEST(Ucx, AContextKnowsCudaOnlyWithCudaCopyAmongItsTransports) {
    NEEDS_UCX_WITH_CUDA();
    for (const auto& [transports, knows] :
         {std::pair{"self,cuda_copy", true}, {"self", false}, {"^cuda_copy", false}}) {
        const UcxContext context(true, {{"TLS", transports}});
        EXPECT_EQ(abilities(context.handle).ucx_knows_cuda, knows) << transports;
    }
}

TEST(Ucx, TheSitesFileIsAddedToAndNotOverwritten) {
    if (std::getenv("EXPECT_SITE_FILE") == nullptr ||
        Component("ib", "").get("ODP_MEM_TYPES").empty()) {
        GTEST_SKIP() << "needs the cuda-ucx suite's ucx.conf, and UCX 1.18 or later with verbs";
    }
    const auto values = [](bool on_demand) {
        std::map<std::string, std::string> all;
        for (const UcxOption& option : options_for(read_config().get(), on_demand)) {
            all[option.name] = option.value;
        }
        return std::pair(all["REG_NONBLOCK_MEM_TYPES"], all["IB_ODP_MEM_TYPES"]);
    };
    using Pair = std::pair<std::string, std::string>;
    EXPECT_EQ(values(true), Pair("host,cuda-managed", "host,rocm-managed,cuda-managed"));
    EXPECT_EQ(values(false), Pair());
    EXPECT_FALSE(abilities(UcxContext().handle).ucx_keeps_to_handles);
}

class Verbs : public testing::Test {
  protected:
    void SetUp() override {
        if (probe_nics().empty()) {
            GTEST_SKIP() << "needs an RDMA device";
        }
    }

    static bool registers_on_demand() {
        const Abilities found = abilities(UcxContext().handle);
        return found.on_demand && found.ucx_keeps_to_handles;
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

TEST_F(Verbs, OnlyTheNicsOfTheContextCount) {
    EXPECT_FALSE(nics_of(UcxContext().handle).empty());
    EXPECT_TRUE(
        nics_of(UcxContext(true, {{"TLS", "self"}, {"NET_DEVICES", "all"}}).handle).empty());
}

// What the NIC finds under a registration, by a get between two workers.
std::uint64_t read_through_nic(const UcxContext& context, const Handle& handle, void* address) {
    const ucp_worker_params_t defaults{};
    std::array<ucp_worker_h, 2> workers{};
    for (ucp_worker_h& worker : workers) {
        EXPECT_EQ(ucp_worker_create(context.handle, &defaults, &worker), UCS_OK);
    }
    ucp_address_t* target = nullptr;
    std::size_t size = 0;
    ucp_worker_get_address(workers[1], &target, &size);
    const ucp_ep_params_t parameters{UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, target};
    ucp_ep_h endpoint = nullptr;
    void* packed = nullptr;
    ucp_rkey_h key = nullptr;
    EXPECT_EQ(ucp_ep_create(workers[0], &parameters, &endpoint), UCS_OK);
    EXPECT_EQ(ucp_rkey_pack(context.handle, handle.get(), &packed, &size), UCS_OK);
    EXPECT_EQ(ucp_ep_rkey_unpack(endpoint, packed, &key), UCS_OK);
    std::uint64_t word = 0;
    const ucp_request_param_t plain{};
    if (void* get = ucp_get_nbx(endpoint, &word, sizeof(word),
                                reinterpret_cast<std::uintptr_t>(address), key, &plain);
        UCS_PTR_IS_PTR(get)) {
        while (ucp_request_check_status(get) == UCS_INPROGRESS) {
            std::ranges::for_each(workers, ucp_worker_progress);
        }
        ucp_request_free(get);
    }
    ucp_rkey_destroy(key);
    ucp_rkey_buffer_release(packed);
    ucp_worker_release_address(workers[1], target);
    std::ranges::for_each(workers, ucp_worker_destroy);
    return word;
}

// UCX's hooks miss a bare system call, as they may miss cuMemUnmap.
TEST_F(Verbs, TheNicReadsTheNewPagesAfterARemapThatUcxMissed) {
    const UcxContext context;
    auto* const pages = static_cast<std::uint64_t*>(
        mmap(nullptr, kMiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    Handle handle;
    for (const std::uint64_t word : {1U, 2U}) {
        syscall(SYS_mmap, pages, kMiB, PROT_READ | PROT_WRITE,
                MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
        *pages = word;
        handle = map_as_gpu_memory(context, pages, kMiB);
        EXPECT_EQ(read_through_nic(context, handle, pages), word);
    }
    const std::int64_t pinned = kit::pinned_bytes();
    handle.reset();
    std::uint64_t other = 0;
    handle = map_as_gpu_memory(context, &other, sizeof(other));
    EXPECT_LT(kit::pinned_bytes(), pinned) << "UCX's cache keeps what we let go";
    munmap(pages, kMiB);
}

TEST_F(Verbs, F5_ManagedMemoryIsRegisteredOnDemand) {
    if (!registers_on_demand()) {
        GTEST_SKIP() << "needs ODP, and a UCX that uses it";
    }
    EXPECT_EQ(pinned_by_registering(kit::Kind::managed), 0);
}

TEST_F(Verbs, F5_ManagedMemoryIsRefusedWithoutOdp) {
    if (registers_on_demand()) {
        GTEST_SKIP() << "needs a NIC without ODP";
    }
    EXPECT_EQ(pinned_by_registering(kit::Kind::managed), -1);
}

}  // namespace
}  // namespace ucxvmm::registration
