#include "proto/protocol.hpp"

#include <array>

#include "proto/pipelined.hpp"

namespace ucxvmm::proto {
namespace {

template <class Side>
const Pipelined& first_to_serve(Side& side) {
    for (const Pipelined* one : {&relay(), &zero_copy(), &device_pipeline()}) {
        if (one->serves(side)) {
            return *one;
        }
    }
    return pinned_pipeline();
}

}  // namespace

void start(Send& send) {
    static const std::array table{&tagged(), &direct(), &speculative(), &eager(), &pieces()};
    for (const Protocol* one : table) {
        if ((send.protocol = one)->start(send)) {
            return;
        }
    }
}

const Protocol& protocol_for(link::Offer offer) {
    static const std::array table{&tagged(), &eager(), &speculative(), &direct(), &pieces()};
    return *table.at(static_cast<std::size_t>(offer));
}

const Protocol& pieces() {
    return pinned_pipeline();
}

const Pipelined& choose_pipelined(Send& send) {
    return first_to_serve(send);
}

const Pipelined& choose_pipelined(Receive& receive) {
    return first_to_serve(receive);
}

}  // namespace ucxvmm::proto
