// The public interface.
#include "ucxvmm/ucxvmm.h"

#include <cstdint>
#include <vector>

#include "api/boundary.hpp"
#include "exec/copier.hpp"
#include "layout/canonical.hpp"
#include "layout/host_copy.hpp"
#include "registration/registrar.hpp"
#include "registration/ucx_options.hpp"

namespace layout = ucxvmm::layout;
namespace memory = ucxvmm::memory;
namespace registration = ucxvmm::registration;
using ucxvmm::api::guarded;

struct ucxvmm_layout {
    layout::Layout layout;
};

struct ucxvmm_registration {
    registration::Handle handle;
};

namespace {

static_assert(static_cast<int>(memory::Kind::hole) == UCXVMM_KIND_UNMAPPED &&
              static_cast<int>(memory::Kind::managed) == UCXVMM_KIND_MANAGED);

template <class T>
T& given(T* pointer, const char* name) {
    if (pointer == nullptr) {
        throw ucxvmm::Error(ucxvmm::Code::argument, name, " is null");
    }
    return *pointer;
}

std::int64_t amount(std::size_t value) {
    if (value > std::size_t{1} << 60U) {
        throw ucxvmm::Error(ucxvmm::Code::argument, value, " is too large for a size or a count");
    }
    return static_cast<std::int64_t>(value);
}

template <class Build>
ucxvmm_code create(ucxvmm_layout** result, Build build) {
    return guarded([&] {
        ucxvmm_layout*& out = given(result, "the place for the layout");
        out = new ucxvmm_layout{build()};
    });
}

// Never destroyed: at exit the driver may be gone.
ucxvmm::exec::Copier& copier() {
    static auto* const instance = new ucxvmm::exec::Copier;
    return *instance;
}

enum class Direction { pack, unpack };

void move_bytes(Direction direction, const void* buffer, const ucxvmm_layout* shape,
                std::size_t position, std::size_t size, const void* packed) {
    const layout::Layout whole =
        given(shape, "the layout").layout.shifted(layout::address_of(buffer));
    const layout::Range range{amount(position), amount(position) + amount(size)};
    if (range.end > whole.size()) {
        throw ucxvmm::Error(ucxvmm::Code::argument, "byte ", range.end, " is beyond a layout of ",
                            whole.size());
    }
    if (range.empty()) {
        return;
    }
    const std::int64_t first =
        layout::address_of(&given(static_cast<const std::byte*>(packed), "the packed buffer"));
    const memory::Buffer laid_out = memory::classify(whole, range);
    const memory::Buffer stream =
        memory::classify(layout::bytes_at(first, range.size()), {0, range.size()});
    const bool on_gpu = laid_out.touches_gpu() || stream.touches_gpu();
    if (direction == Direction::pack) {
        on_gpu ? copier().copy(laid_out, range.begin, stream, 0, range.size())
               : layout::pack(whole, range, layout::pointer_to(first));
    } else {
        on_gpu ? copier().copy(stream, 0, laid_out, range.begin, range.size())
               : layout::unpack(layout::pointer_to(first), whole, range);
    }
}

}  // namespace

ucxvmm_code ucxvmm_describe(const void* address, ucxvmm_memory* memory) {
    return guarded([&] {
        const memory::Mapping mapping = memory::mapping_at(layout::address_of(address));
        given(memory, "the place for the description") = {
            static_cast<ucxvmm_kind>(mapping.kind), mapping.on_gpu() ? mapping.device : -1,
            layout::pointer_to(mapping.addresses.begin),
            static_cast<std::size_t>(mapping.addresses.size())};
    });
}

ucxvmm_code ucxvmm_layout_bytes(size_t size, ucxvmm_layout** layout) {
    return create(layout, [&] { return layout::bytes_at(0, amount(size)); });
}

ucxvmm_code ucxvmm_layout_strided(size_t count, ptrdiff_t stride, const ucxvmm_layout* unit,
                                  ucxvmm_layout** layout) {
    return create(layout, [&] {
        return layout::repeat(amount(count), stride, given(unit, "the unit").layout);
    });
}

ucxvmm_code ucxvmm_layout_list(size_t count, const ptrdiff_t* offsets,
                               const ucxvmm_layout* const* parts, ucxvmm_layout** layout) {
    return create(layout, [&] {
        std::vector<layout::Layout> placed;
        for (std::int64_t i = 0; i < amount(count); ++i) {
            given(offsets, "the array of offsets");
            given(parts, "the array of parts");
            placed.push_back(given(parts[i], "a part").layout.shifted(offsets[i]));
        }
        return layout::sequence(std::move(placed));
    });
}

size_t ucxvmm_layout_size(const ucxvmm_layout* layout) {
    return layout != nullptr ? static_cast<std::size_t>(layout->layout.size()) : 0;
}

void ucxvmm_layout_free(ucxvmm_layout* layout) {
    delete layout;
}

ucxvmm_code ucxvmm_pack(const void* buffer, const ucxvmm_layout* layout, size_t position,
                        size_t size, void* packed) {
    return guarded([&] { move_bytes(Direction::pack, buffer, layout, position, size, packed); });
}

ucxvmm_code ucxvmm_unpack(const void* packed, void* buffer, const ucxvmm_layout* layout,
                          size_t position, size_t size) {
    return guarded([&] { move_bytes(Direction::unpack, buffer, layout, position, size, packed); });
}

ucxvmm_code ucxvmm_configure_ucx(ucp_config_t* config) {
    return guarded([&] {
        ucxvmm::settings();
        if (config == nullptr) {
            throw ucxvmm::Error(ucxvmm::Code::argument, "the configuration is null");
        }
        registration::apply_options(config);
    });
}

ucxvmm_code ucxvmm_register(ucp_context_h context, void* address, size_t size,
                            ucxvmm_registration** registration) {
    return guarded([&] {
        ucxvmm_registration*& out = given(registration, "the place for the registration");
        if (context == nullptr || address == nullptr) {
            throw ucxvmm::Error(ucxvmm::Code::argument, "the context or the address is null");
        }
        const std::int64_t first = layout::address_of(address);
        const registration::Abilities abilities = registration::abilities(context);
        out = new ucxvmm_registration{
            registration::register_once({first, first + amount(size)}, abilities,
                                        registration::ucx_mapper(context, abilities))};
    });
}

ucp_mem_h ucxvmm_registration_handle(const ucxvmm_registration* registration) {
    return registration != nullptr ? registration->handle.get() : nullptr;
}

void ucxvmm_deregister(ucxvmm_registration* registration) {
    delete registration;
}
