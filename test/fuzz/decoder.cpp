// For libFuzzer: whatever a peer sends is refused, or is safe to plan and to run.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "kernel/copy_body.hpp"
#include "kernel/jobs.hpp"
#include "kernel/program.hpp"
#include "link/inbox.hpp"
#include "test/unit/random_layout.hpp"

namespace ucxvmm::link {
namespace {

using layout::Range;

void insist(bool condition, const char* what) {
    if (!condition) {
        (void)std::fprintf(stderr, "not so: %s\n", what);
        std::abort();
    }
}

// Moves nothing, but sees every address that a kernel would touch.
struct Bounds {
    Range from;
    Range to;
    std::vector<std::uint64_t> program;

    static constexpr std::int64_t kProgram = 4096;

    template <class Word>
    [[nodiscard]] Word constant(std::int64_t address) const {
        return static_cast<Word>(program.at(static_cast<std::size_t>(address - kProgram) / 8));
    }
    void prefetch(std::int64_t address) const { (void)constant<std::uint64_t>(address); }
    template <class Word>
    [[nodiscard]] Word load(std::int64_t address) const {
        constexpr auto kSize = static_cast<std::int64_t>(sizeof(Word));
        insist(address % kSize == 0, "a load is aligned");
        insist(from.contains(address), "a load begins in the peer's segment");
        return {};
    }
    template <class Word>
    void store(std::int64_t address, Word /*value*/) const {
        insist(to.covers({address, address + std::int64_t{sizeof(Word)}}),
               "a store is in the receive buffer");
    }
};

void run_kernel(const layout::Layout& layout, Range window, Range stream) {
    const layout::Layout packed =
        layout::bytes_at(1 << 20, std::min<std::int64_t>(stream.size(), 256));
    std::vector<kernel::PlannedJob> jobs;
    kernel::plan({{layout, stream.end - packed.size(), window}, {packed}, packed.size()}, jobs);
    for (auto& [job, from_program, to_program] : jobs) {
        Bounds bounds{window, packed.span(), {}};
        if (from_program) {
            bounds.program = kernel::compile_program(*from_program);
            job.from.program = Bounds::kProgram;
        }
        for (std::uint32_t thread = 0; thread < std::min<std::uint64_t>(job.words, 16); ++thread) {
            kernel::run_job(bounds, job, {0, 1}, thread);
        }
    }
}

void examine(const layout::Layout& layout) {
    layout::for_each_block(
        layout, {0, std::min<std::int64_t>(layout.size(), 256)},
        [&](std::int64_t at, std::int64_t, std::int64_t size) {
            insist(layout.span().covers({at, at + size}), "a block is in the span");
        });
}

enum class Record : std::uint8_t {
    shared_buffer,
    access,
    relayed_piece,
    chunk_header,
    parcel,
    status
};

void read_record(Reader& in, layout::Decoder& decoder) {
    switch (in.get<Record>()) {
        case Record::shared_buffer: {
            read_rts(in);
            const SharedBuffer offer = read_shared_buffer(in, decoder);
            examine(offer.layout);
            for (const auto& [shared, stream] : offer.segments) {
                run_kernel(offer.layout, shared.addresses, stream);
            }
            return;
        }
        case Record::access:
            return examine(read_access(in, decoder).layout);
        case Record::relayed_piece: {
            const auto [slab, address, range] = read_relayed_piece(in);
            return insist(slab.addresses.covers({address, address + range.size()}),
                          "a piece is in its slab");
        }
        case Record::chunk_header:
            read_chunk_header(in.take(sizeof(ChunkHeader)));
            return;
        case Record::parcel: {
            const auto contents = in.take(in.get<std::uint16_t>()).rest();
            return Inbox().accept(0, contents, [&](const Message& message) {
                insist(message.body.rest().size() < contents.size(), "a body is in its parcel");
            });
        }
        default:
            in.get_status();
    }
}

// Random bytes would seldom get past the first checks.
Bytes valid_records(unsigned seed) {
    const layout::Layout layout = layout::random_layout(kit::seeded(seed)).layout.shifted(1 << 30);
    const peer::Shared shared{1, layout.span(), {}, {}, {}};
    const Range all{0, layout.size()};
    Bytes bytes;
    Writer out(bytes);
    layout::Encoder encoder;
    out.put(Record::shared_buffer);
    SharedBuffer offer{layout, {{shared, all}}};
    if (const Range span = layout.span(); span.size() > 1) {
        offer.segments.push_back(offer.segments[0]);
        offer.segments[0].shared.addresses.end = span.begin + span.size() / 2;
        offer.segments[1].shared.addresses.begin = span.begin + span.size() / 2;
    }
    out.put(Rts{0, all.end, 0, Offer::direct, 0});
    write_shared_buffer(offer, encoder, out);
    out.put(Record::access);
    write_access({0, 0, layout}, encoder, out);
    out.put(Record::relayed_piece);
    out.put(RelayedPiece{shared, layout.origin, {0, 1}});
    out.put(Record::parcel);
    out.put(std::uint16_t{sizeof(Header)});
    out.put(Header{});
    return bytes;
}

}  // namespace
}  // namespace ucxvmm::link

extern "C" {

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t room,
                                    unsigned seed) {
    if (seed % 256 != 0) {
        return LLVMFuzzerMutate(data, size, room);
    }
    const ucxvmm::Bytes valid = ucxvmm::link::valid_records(seed);
    std::memcpy(data, valid.data(), std::min(valid.size(), room));
    return std::min(valid.size(), room);
}

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using ucxvmm::Code;
    ucxvmm::Reader in(std::as_bytes(std::span(data, size)));
    ucxvmm::layout::Decoder decoder;
    const ucxvmm::Status status = ucxvmm::attempt([&] {
        while (!in.rest().empty()) {
            ucxvmm::link::read_record(in, decoder);
        }
    });
    ucxvmm::link::insist(status.ok() || status.code == Code::transport || status.code == Code::type,
                         status.cause.c_str());
    return 0;
}
// NOLINTEND(readability-identifier-naming)
}
