#include "proto/buffer.hpp"

#include <atomic>

#include "layout/canonical.hpp"
#include "proto/sharing.hpp"

namespace ucxvmm::proto {
namespace {

constinit std::atomic<std::uint64_t> last_serial = 0;

}  // namespace

Buffer::Buffer(memory::Buffer found, Status why)
    : memory::Buffer(std::move(found)), serial(++last_serial), failure(std::move(why)) {}

Buffer::~Buffer() {
    for (const Name& name : names) {
        attempt([&] { unshare(name); });
    }
}

Ref<Buffer> Buffer::classify(const layout::Layout& layout, layout::Range part) {
    memory::Buffer found{layout, {}};
    const Status status = attempt([&] { found = memory::classify(layout, part); });
    Ref<Buffer> buffer(new Buffer(std::move(found), status));
    buffer->classified = status.ok();
    return buffer;
}

Ref<Buffer> Buffer::of_host(layout::Range addresses) {
    return Ref(new Buffer({layout::bytes_at(addresses.begin, addresses.size()), {}, true}));
}

Ref<Buffer> Buffer::failed(std::int64_t bytes, const Status& why) {
    return Ref(new Buffer({layout::bytes_at(0, bytes), {}, true}, why));
}

}  // namespace ucxvmm::proto
