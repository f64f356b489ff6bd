#include "bench/arrays.hpp"

extern "C" const unsigned long long embedded_plain_copy[];  // NOLINT(modernize-avoid-c-arrays)

namespace bench {
namespace {

// The size of the handles of PyTorch's expandable segments.
constexpr std::size_t kHandleBytes = std::size_t{20} << 20;

std::int64_t address_of(const std::uint8_t* pointer) {
    return reinterpret_cast<std::intptr_t>(pointer);
}

struct HostMemory {
    template <class Word>
    [[nodiscard]] Word load(std::int64_t address) const {
        Word word;
        std::memcpy(&word, reinterpret_cast<const void*>(address), sizeof word);
        return word;
    }

    template <class Word>
    void store(std::int64_t address, Word word) const {
        std::memcpy(reinterpret_cast<void*>(address), &word, sizeof word);
    }
};

CUstream new_stream() {
    CUstream stream = nullptr;
    kit::check(cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, 0));
    return stream;
}

}  // namespace

Arrays::Arrays(kit::Kind kind, const std::vector<std::size_t>& sizes, bool by_cpu)
    : kind_(kind), by_cpu_(by_cpu || kind == kit::Kind::host) {
    for (const std::size_t size : sizes) {
        size_ += parts_.emplace_back(kind, size, kHandleBytes).size();
    }
}

std::uint8_t* Arrays::at(std::size_t offset) const {
    auto part = parts_.begin();
    for (; offset >= part->size() && std::next(part) != parts_.end(); ++part) {
        offset -= part->size();
    }
    return part->data() + offset;
}

void Arrays::copy(void* to, const void* from, std::size_t bytes) const {
    if (!by_cpu_) {
        kit::copy(to, from, bytes);
    } else if (bytes > 0) {
        std::memcpy(to, from, bytes);
    }
}

void Arrays::write(const kit::Bytes& image) {
    const std::uint8_t* next = image.data();
    for (const kit::Memory& part : parts_) {
        copy(part.data(), next, part.size());
        next += part.size();
    }
}

kit::Bytes Arrays::read() const {
    kit::Bytes image(size_);
    std::uint8_t* next = image.data();
    for (const kit::Memory& part : parts_) {
        copy(next, part.data(), part.size());
        next += part.size();
    }
    return image;
}

Operand Arrays::operand(const Shape& shape) const {
    if (parts_.size() == 1) {
        return {at(0), shape.count, shape.type};
    }
    std::vector<MPI_Aint> addresses;
    for (const kit::Memory& part : parts_) {
        MPI_Get_address(part.data(), &addresses.emplace_back());
    }
    return {MPI_BOTTOM, 1, make_struct(std::vector(parts_.size(), 1), addresses, shape.members)};
}

Pattern Arrays::pattern(const std::vector<Blocks>& fields, std::size_t word) {
    const auto words = [&](std::size_t bytes) { return static_cast<std::uint32_t>(bytes / word); };
    if (fields.size() == 1 && fields[0].block == fields[0].bytes()) {
        return {address_of(at(fields[0].offset))};
    }
    Pattern pattern{address_of(at(0))};
    std::uint32_t end = 0;
    for (const Blocks& blocks : fields) {
        std::int64_t list = 0;
        if (!blocks.list.empty()) {
            const kit::Memory& memory = lists_.emplace_back(
                kind_ == kit::Kind::host ? kind_ : kit::Kind::device, blocks.list.size() * 4);
            copy(memory.data(), blocks.list.data(), memory.size());
            list = address_of(memory.data());
        }
        end += words(blocks.bytes());
        pattern.fields[pattern.count++] = {
            end,
            words(blocks.block),
            static_cast<std::uint32_t>(blocks.rows),
            words(blocks.row_stride),
            words(blocks.plane_stride),
            (address_of(at(blocks.offset)) - pattern.base) / static_cast<std::int64_t>(word),
            list};
    }
    return pattern;
}

void run_copies(kit::Kind kind, std::vector<PlainCopy>& copies) {
    if (kind == kit::Kind::host) {
        for (const PlainCopy& copy : copies) {
            for (std::uint32_t index = 0; index < copy.words; ++index) {
                copy_word(HostMemory{}, copy, index);
            }
        }
        return;
    }
    static CUfunction kernel = kit::load_kernel(embedded_plain_copy, "plain_copy");
    static CUstream stream = new_stream();
    for (PlainCopy& copy : copies) {
        void* argument = &copy;
        kit::check(cuLaunchKernel(kernel, (copy.words + 255) / 256, 1, 1, 256, 1, 1, 0, stream,
                                  &argument, nullptr));
    }
    kit::check(cuStreamSynchronize(stream));
}

kit::Bytes pack_on_host(const std::uint8_t* image, int count, MPI_Datatype type) {
    const int size = size_of(type) * count;
    kit::Bytes packed(wide(size));
    if (int position = 0; size > 0) {
        MPI_Pack(image, count, type, packed.data(), size, &position, MPI_COMM_SELF);
    }
    return packed;
}

void unpack_on_host(const kit::Bytes& packed, std::uint8_t* image, int count, MPI_Datatype type) {
    if (int position = 0; !packed.empty()) {
        MPI_Unpack(packed.data(), static_cast<int>(packed.size()), &position, image, count, type,
                   MPI_COMM_SELF);
    }
}

}  // namespace bench
