#include "exec/job_table.hpp"

#include <algorithm>

#include "cuda/driver.hpp"

namespace ucxvmm::exec {

void JobTable::list(std::span<ReadyJob* const> jobs, kernel::ListedBatch& batch,
                    const cuda::ContextPtr& context, CUstream stream) {
    constexpr std::size_t kJobBytes = sizeof(kernel::Job);
    if (!memory_) {
        memory_ = cuda::allocate(context, kCapacity * kJobBytes);
        missing_.reserve(kernel::kListedJobs);
    }
    const auto absent = [&](const ReadyJob* one) { return one->uploaded <= before_first_; };
    if (uploaded_ - before_first_ + static_cast<std::size_t>(std::ranges::count_if(jobs, absent)) >
        kCapacity) {
        before_first_ = uploaded_;
    }
    const std::uint64_t first_free = uploaded_ - before_first_;
    missing_.clear();
    for (std::size_t i = 0; i < jobs.size(); ++i) {
        if (absent(jobs[i])) {
            jobs[i]->uploaded = ++uploaded_;
            missing_.push_back(jobs[i]->job);
        }
        batch.index[i] = static_cast<std::uint16_t>(jobs[i]->uploaded - before_first_ - 1);
    }
    batch.jobs = static_cast<std::int64_t>(memory_->get());
    if (missing_.empty()) {
        return;
    }
    // A copy from pageable memory has read its source by the time it returns.
    const CUresult result =
        cuda::driver().cuMemcpyHtoDAsync(memory_->get() + first_free * kJobBytes, missing_.data(),
                                         missing_.size() * kJobBytes, stream);
    if (result != CUDA_SUCCESS) {
        before_first_ = uploaded_;
    }
    cuda::check(result, "cuMemcpyHtoDAsync");
}

}  // namespace ucxvmm::exec
