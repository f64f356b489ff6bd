// A VCI that sends to itself, with no MPI around it.
#pragma once

#include <functional>
#include <optional>

#include "exchange/vci.hpp"
#include "registration/ucx_options.hpp"
#include "test/support/checks.hpp"
#include "test/unit/ucx_context.hpp"

namespace ucxvmm::exchange {

struct Operation : ucxvmm_operation {
    Operation()
        : ucxvmm_operation{[](ucxvmm_operation* self, const ucxvmm_result* how) {
                               static_cast<Operation*>(self)->result = *how;
                           },
                           {}} {}

    std::optional<ucxvmm_result> result;
};

class Loopback : public testing::Test {
  protected:
    static constexpr std::uint64_t kExact = ~std::uint64_t{0};

    // What a VCI needs beside it, so that a test can see all of it released.
    struct Node {
        Node(const Loopback& test, const registration::Abilities& abilities,
             registration::Mapper mapper)
            : registrar(abilities, std::move(mapper)),
              vci({test.job, copier, registrar}, types, own, 0, test.worker) {
            current = &vci;
        }

        void wait(const Operation& operation) {
            while (!operation.result) {
                vci.progress();
            }
        }

        exec::Copier copier;
        registration::Registrar registrar;
        mpi::Types types{nullptr};
        memory::OwnMemory own;
        Vci vci;
    };

    void SetUp() override {
        const ucp_worker_params_t worker_parameters{};
        ASSERT_EQ(ucp_worker_create(context.handle, &worker_parameters, &worker), UCS_OK);
        ucp_address_t* address = nullptr;
        std::size_t size = 0;
        ASSERT_EQ(ucp_worker_get_address(worker, &address, &size), UCS_OK);
        ucp_ep_params_t parameters{};
        parameters.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
        parameters.address = address;
        ASSERT_EQ(ucp_ep_create(worker, &parameters, &endpoint), UCS_OK);
        ucp_worker_release_address(worker, address);
    }

    void TearDown() override { ucp_worker_destroy(worker); }

    static inline ucp_ep_h endpoint = nullptr;
    static inline Vci* current = nullptr;
    UcxContext context;
    ucp_worker_h worker = nullptr;
    const ucxvmm_job job{.size = 1,
                         .context = context.handle,
                         .own_tag_bit = 1U << 31U,
                         .exact_mask = kExact,
                         .gpu_enabled = true,
                         .endpoint = [](int, ucxvmm_peer) { return endpoint; },
                         .lock = [](int) {},
                         .unlock = [](int) {},
                         .poll = [](int) { current->progress(); },
                         .revoke_freed = [](int) {}};
};

}  // namespace ucxvmm::exchange
