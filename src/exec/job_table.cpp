#include "exec/job_table.hpp"

#include <algorithm>

namespace ucxvmm::exec {

void JobTable::list(std::span<ReadyJob* const> jobs, kernel::ListedBatch& batch,
                    const cuda::ContextPtr& context, Uploader& uploader) {
    constexpr std::size_t kJobBytes = sizeof(kernel::Job);
    if (!memory_) {
        memory_ = cuda::allocate(context, kCapacity * kJobBytes);
    }
    const auto absent = [&](const ReadyJob* one) { return one->uploaded <= before_first_; };
    const auto absentees = static_cast<std::size_t>(std::ranges::count_if(jobs, absent));
    if (uploaded_ - before_first_ + absentees > kCapacity) {
        before_first_ = uploaded_;
    }
    const std::uint64_t first_free = uploaded_ - before_first_;
    std::vector<kernel::Job> missing;
    missing.reserve(absentees);
    for (std::size_t i = 0; i < jobs.size(); ++i) {
        if (absent(jobs[i])) {
            jobs[i]->uploaded = ++uploaded_;
            missing.push_back(jobs[i]->job);
        }
        batch.index[i] = static_cast<std::uint16_t>(jobs[i]->uploaded - before_first_ - 1);
    }
    batch.jobs = static_cast<std::int64_t>(memory_->get());
    if (!missing.empty()) {
        // If it fails, the table starts again.
        const std::uint64_t before_first = std::exchange(before_first_, uploaded_);
        uploader.upload(memory_->get() + first_free * kJobBytes, std::move(missing));
        before_first_ = before_first;
    }
}

}  // namespace ucxvmm::exec
