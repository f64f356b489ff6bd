#include "stream/message.hpp"

namespace ucxvmm::stream {

void Outcome::set(const ucxvmm_arrival& arrival) {
    const std::lock_guard lock(mutex_);
    arrival_ = arrival;
    if (reader_) {
        reader_(arrival);
    }
}

void Outcome::tell(Reader reader) {
    const std::lock_guard lock(mutex_);
    reader_ = std::move(reader);
    if (arrival_) {
        reader_(*arrival_);
    }
}

void add_through_host(Work& work, const Message& message, Topic topic, int tag,
                      const std::shared_ptr<Outcome>& outcome) {
    const Range staged = work.stage(message.size());
    std::vector<Action> actions;
    if (message.sending) {
        work.pack(message.buffer, staged);
        actions = {work.group->send(topic, message.rank, tag, staged)};
        actions.back().synchronous = message.synchronous;
    } else {
        // A first run may turn out to have another size.
        actions = {work.group->receive(topic, message.rank, tag, staged),
                   work.unpack(message.buffer, staged, topic != Topic::later_run)};
    }
    if (outcome) {
        actions.push_back({.function = [outcome, staged](const ucxvmm_arrival& arrival) {
            if (arrival.truncated) {
                throw Error(Code::truncated, "the message from rank ", arrival.rank, " with tag ",
                            arrival.tag, " is longer than the ", staged.size(),
                            " bytes of the receive buffer");
            }
            outcome->set(arrival);
        }});
    }
    work.add_task(std::move(actions), message.awaited());
    work.count(Route::pipeline, message.size(), message.sending);
}

}  // namespace ucxvmm::stream
