#include "test/mpi/random_type.hpp"

#include <array>
#include <sstream>
#include <vector>

namespace kit {
namespace {

using Ints = std::vector<int>;

template <class To>
std::vector<To> as(const Ints& values) {
    return {values.begin(), values.end()};
}

std::ostream& operator<<(std::ostream& out, const Ints& values) {
    out << '[';
    for (const int value : values) {
        out << ' ' << value;
    }
    return out << " ]";
}

class Grower {
  public:
    Grower(const Draw& draw, std::string& recipe) : draw_(draw), recipe_(recipe) {}

    Type grow(int depth) {
        if (depth == 0) {
            return leaf();
        }
        const int constructor = draw_(0, 11);
        if (constructor == 0) {
            return structure(depth);
        }
        const Type child = grow(depth - 1);
        large_ = draw_(0, 2) == 2;
        switch (constructor) {
            case 1:
                return contiguous(child);
            case 2:
            case 3:
                return vector(child, constructor == 3);
            case 4:
            case 5:
                return indexed_block(child, constructor == 5);
            case 6:
            case 7:
                return indexed(child, constructor == 7);
            case 8:
                return subarray(child);
            case 9:
                return darray(child);
            case 10:
                return resized(child);
            default:
                note("dup");
                return Type::make(MPI_Type_dup, child);
        }
    }

  private:
    template <class... Parts>
    void note(const char* name, const Parts&... parts) {
        std::ostringstream out;
        out << name << (large_ ? "_c(" : "(");
        ((out << ' ' << parts), ...);
        recipe_ += out.str() + " ) ";
    }

    int length() { return draw_(0, 11) == 11 ? 0 : draw_(1, 4); }

    // Bytes enough for `count` elements. Wider for some, so that alignment is odd.
    int room(const Type& type, int count) {
        return static_cast<int>(
                   std::max(type.times(count).span().second, count * std::abs(type.extent()))) +
               draw_(0, 1) * draw_(0, 9);
    }

    // Places for blocks of these sizes, in any order and on both sides of zero.
    Ints scatter(const Ints& sizes) {
        Ints order;
        for (int i = 0; i < std::ssize(sizes); ++i) {
            order.insert(order.end() - (draw_(0, 1) == 1 ? draw_(0, i) : 0), i);
        }
        Ints places(sizes.size());
        int next = -draw_(0, 4);
        for (const int i : order) {
            places.data()[i] = next;
            next += sizes.data()[i] + draw_(0, 2);
        }
        return places;
    }

    Type leaf() {
        static const std::array<std::pair<const char*, MPI_Datatype>, 11> leaves = {
            {{"int", MPI_INT},
             {"char", MPI_CHAR},
             {"short", MPI_SHORT},
             {"double", MPI_DOUBLE},
             {"complex", MPI_C_DOUBLE_COMPLEX},
             {"2int", MPI_2INT},
             {"short_int", MPI_SHORT_INT},
             {"float_int", MPI_FLOAT_INT},
             {"long_int", MPI_LONG_INT},
             {"double_int", MPI_DOUBLE_INT},
             {"long_double_int", MPI_LONG_DOUBLE_INT}}};
        const auto& [name, type] = leaves.data()[draw_(0, 1) == 0 ? draw_(0, 4) : draw_(0, 10)];
        recipe_ += std::string(name) + " ";
        return type;
    }

    Type contiguous(const Type& child) {
        const int count = length();
        note("contiguous", count);
        return large_ ? Type::make(MPI_Type_contiguous_c, count, child)
                      : Type::make(MPI_Type_contiguous, count, child);
    }

    Type vector(const Type& child, bool in_bytes) {
        const int count = length();
        const int block = length();
        const int sign = draw_(0, 3) == 3 ? -1 : 1;
        const int stride = sign * (in_bytes ? room(child, block) : block + draw_(0, 3));
        note(in_bytes ? "hvector" : "vector", count, block, stride);
        if (in_bytes) {
            return large_ ? Type::make(MPI_Type_create_hvector_c, count, block, stride, child)
                          : Type::make(MPI_Type_create_hvector, count, block, stride, child);
        }
        return large_ ? Type::make(MPI_Type_vector_c, count, block, stride, child)
                      : Type::make(MPI_Type_vector, count, block, stride, child);
    }

    Type indexed_block(const Type& child, bool in_bytes) {
        const int count = draw_(1, 6);
        const int block = length();
        const Ints at =
            scatter(Ints(static_cast<std::size_t>(count), in_bytes ? room(child, block) : block));
        note(in_bytes ? "hindexed_block" : "indexed_block", block, at);
        if (large_) {
            return Type::make(
                in_bytes ? MPI_Type_create_hindexed_block_c : MPI_Type_create_indexed_block_c,
                count, block, as<MPI_Count>(at).data(), child);
        }
        return in_bytes ? Type::make(MPI_Type_create_hindexed_block, count, block,
                                     as<MPI_Aint>(at).data(), child)
                        : Type::make(MPI_Type_create_indexed_block, count, block, at.data(), child);
    }

    Type indexed(const Type& child, bool in_bytes) {
        const int count = draw_(1, 6);
        Ints blocks;
        Ints sizes;
        for (int i = 0; i < count; ++i) {
            blocks.push_back(length());
            sizes.push_back(in_bytes ? room(child, blocks.back()) : blocks.back());
        }
        const Ints at = scatter(sizes);
        note(in_bytes ? "hindexed" : "indexed", blocks, at);
        if (large_) {
            return Type::make(in_bytes ? MPI_Type_create_hindexed_c : MPI_Type_indexed_c, count,
                              as<MPI_Count>(blocks).data(), as<MPI_Count>(at).data(), child);
        }
        return in_bytes ? Type::make(MPI_Type_create_hindexed, count, blocks.data(),
                                     as<MPI_Aint>(at).data(), child)
                        : Type::make(MPI_Type_indexed, count, blocks.data(), at.data(), child);
    }

    Type structure(int depth) {
        const int count = draw_(1, 4);
        std::vector<Type> members;
        Ints blocks;
        Ints sizes;
        for (int i = 0; i < count; ++i) {
            members.push_back(grow(draw_(0, depth - 1)));
            blocks.push_back(length());
            sizes.push_back(room(members.back(), blocks.back()));
        }
        Ints at = scatter(sizes);
        for (std::size_t i = 0; i < at.size(); ++i) {
            at[i] -= static_cast<int>(members[i].times(blocks[i]).span().first);
        }
        const std::vector<MPI_Datatype> types(members.begin(), members.end());
        large_ = draw_(0, 2) == 2;
        note("struct", blocks, at);
        return large_ ? Type::make(MPI_Type_create_struct_c, count, as<MPI_Count>(blocks).data(),
                                   as<MPI_Count>(at).data(), types.data())
                      : Type::make(MPI_Type_create_struct, count, blocks.data(),
                                   as<MPI_Aint>(at).data(), types.data());
    }

    Type subarray(const Type& child) {
        const int axes = draw_(1, 3);
        Ints sizes;
        Ints subsizes;
        Ints starts;
        for (int i = 0; i < axes; ++i) {
            sizes.push_back(draw_(1, 5));
            subsizes.push_back(draw_(1, sizes.back()));
            starts.push_back(draw_(0, sizes.back() - subsizes.back()));
        }
        const int order = draw_(0, 1) == 0 ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
        note("subarray", sizes, subsizes, starts, order);
        return large_ ? Type::make(MPI_Type_create_subarray_c, axes, as<MPI_Count>(sizes).data(),
                                   as<MPI_Count>(subsizes).data(), as<MPI_Count>(starts).data(),
                                   order, child)
                      : Type::make(MPI_Type_create_subarray, axes, sizes.data(), subsizes.data(),
                                   starts.data(), order, child);
    }

    Type darray(const Type& child) {
        const int axes = draw_(1, 3);
        Ints sizes;
        Ints ways;
        Ints blocks;
        Ints grid;
        int size = 1;
        for (int i = 0; i < axes; ++i) {
            sizes.push_back(draw_(1, axes == 1 ? 20 : 7));
            ways.push_back(
                std::array{MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC}
                    .data()[draw_(0, 2)]);
            grid.push_back(ways.back() == MPI_DISTRIBUTE_NONE ? 1 : draw_(1, 3));
            const int least = ways.back() == MPI_DISTRIBUTE_BLOCK
                                  ? (sizes.back() + grid.back() - 1) / grid.back()
                                  : 1;
            blocks.push_back(draw_(0, 1) == 0 ? MPI_DISTRIBUTE_DFLT_DARG : least + draw_(0, 2));
            size *= grid.back();
        }
        const int who = draw_(0, size - 1);
        const int order = draw_(0, 1) == 0 ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
        note("darray", who, sizes, ways, blocks, grid, order);
        return large_ ? Type::make(MPI_Type_create_darray_c, size, who, axes,
                                   as<MPI_Count>(sizes).data(), ways.data(), blocks.data(),
                                   grid.data(), order, child)
                      : Type::make(MPI_Type_create_darray, size, who, axes, sizes.data(),
                                   ways.data(), blocks.data(), grid.data(), order, child);
    }

    Type resized(const Type& child) {
        const int low = draw_(-8, 8);
        const int style = draw_(0, 4);
        const int sign = style == 3 ? -1 : 1;
        const int extent = style == 4 ? draw_(1, 8) : room(child, 1) * sign;
        note("resized", low, extent);
        return large_ ? Type::make(MPI_Type_create_resized_c, child, low, extent)
                      : Type::make(MPI_Type_create_resized, child, low, extent);
    }

    const Draw& draw_;
    std::string& recipe_;
    bool large_ = false;
};

}  // namespace

Type random_type(const Draw& draw, std::string& recipe) {
    return Grower(draw, recipe).grow(draw(1, 4));
}

// Where two bytes share an address, the later one wins, and the earlier one does not come back.
bool overlaps(const Type& type) {
    const auto [low, length] = type.span();
    Bytes memory(static_cast<std::size_t>(length) + 1);
    void* base = reinterpret_cast<void*>(reinterpret_cast<std::intptr_t>(memory.data()) - low);
    for (std::uint64_t seed = 0; seed < 4 && type.bytes() > 0; ++seed) {
        const Bytes stream = pattern(type.bytes(), seed);
        Bytes again(stream.size());
        MPI_Count in = 0;
        MPI_Count out = 0;
        MPI_Unpack_c(stream.data(), std::ssize(stream), &in, base, type.count, type, MPI_COMM_SELF);
        MPI_Pack_c(base, type.count, type, again.data(), std::ssize(again), &out, MPI_COMM_SELF);
        if (again != stream) {
            return true;
        }
    }
    return false;
}

}  // namespace kit
