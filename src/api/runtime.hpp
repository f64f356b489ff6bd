#pragma once

#include <array>
#include <memory>

#include "base/immovable.hpp"
#include "exec/copier.hpp"
#include "transport/lane.hpp"
#include "ucxvmm/netmod.h"

namespace ucxvmm::api {

// Everything between ucxvmm_start() and ucxvmm_stop().
class Runtime : Immovable {
  public:
    explicit Runtime(const ucxvmm_job& job);

    static void start(const ucxvmm_job& job);
    static void stop();

    static Runtime& get() {
        if (instance_ == nullptr) {
            throw Error(Code::internal, "ucxvmm is used before MPI_Init or after MPI_Finalize");
        }
        return *instance_;
    }

    // Null while the lane's worker does not exist.
    transport::Lane* find_lane(int index) {
        const auto& lane = lanes_.at(static_cast<std::size_t>(index));
        return lane ? lane.get() : attach(index);
    }

    transport::Lane& lane(int index) {
        transport::Lane* found = find_lane(index);
        if (found == nullptr) {
            refuse(index);
        }
        return *found;
    }

    void quiesce();

    [[nodiscard]] const ucxvmm_job& job() const { return job_; }
    exec::Copier& copier() { return copier_; }

  private:
    transport::Lane* attach(int index);
    [[noreturn]] static void refuse(int index);

    // Not destroyed at exit: by then the driver may be gone.
    static inline Runtime* instance_ = nullptr;

    ucxvmm_job job_;
    exec::Copier copier_;
    registration::Registrar registrar_;
    std::array<std::unique_ptr<transport::Lane>, UCXVMM_MAX_VCIS> lanes_;
};

}  // namespace ucxvmm::api
