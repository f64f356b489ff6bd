#include "bench/layout_work.hpp"

#include <utility>

namespace bench {

LayoutWork::Side::Side(const Workload& workload, Shape Message::*shape, kit::Kind kind)
    : arrays(kind, workload.arrays), packed(kind, {workload.bytes()}) {
    const auto word = static_cast<std::uint32_t>(workload.word);
    std::size_t offset = 0;
    int parcel = -1;
    for (const Message& message : workload.messages) {
        const std::size_t bytes = message.sent.bytes();
        const auto words = static_cast<std::uint32_t>(bytes / word);
        const Pattern spread = arrays.pattern((message.*shape).fields, word);
        const Pattern dense = packed.pattern({{offset, bytes}}, word);
        typed.push_back(arrays.operand(message.*shape));
        packs.push_back({spread, dense, words, word});
        unpacks.push_back({dense, spread, words, word});
        if (std::exchange(parcel, message.parcel) != message.parcel) {
            parcels.push_back({packed.at(offset), 0, MPI_BYTE});
        }
        parcels.back().count += static_cast<int>(bytes);
        offset += bytes;
    }
}

LayoutWork::LayoutWork(Workload workload, kit::Kind kind, World world)
    : workload_(std::move(workload)),
      kind_(kind),
      world_(world),
      source_(workload_, &Message::sent, kind),
      target_(workload_, &Message::received, kind) {
    source_.arrays.write(contents(source_.arrays, world.rank));
}

kit::Bytes LayoutWork::contents(const Arrays& arrays, int rank) {
    return kit::pattern(arrays.size(), wide(rank));
}

void LayoutWork::clear() {
    source_.packed.write(contents(source_.packed, world_.rank));
    target_.packed.clear();
    target_.arrays.clear();
}

bool LayoutWork::received_from(std::optional<int> sender) const {
    kit::Bytes expected(target_.arrays.size(), kSentinel);
    if (sender) {
        const kit::Bytes source = contents(source_.arrays, *sender);
        for (const auto& [sent, received, parcel] : workload_.messages) {
            unpack_on_host(pack_on_host(source.data(), sent.count, sent.type), expected.data(),
                           received.count, received.type);
        }
    }
    return target_.arrays.read() == expected;
}

}  // namespace bench
