// The linker's --wrap sends the library's own calls of operator new and sized delete here. The
// program's are left alone, and all memory still comes from any operator new that it defines.
#include <new>

#include "base/reserve.hpp"
#include "base/spare_blocks.hpp"

namespace ucxvmm::api {

void* programs_new(std::size_t bytes) __asm__("__real__Znwm");
void* librarys_new(std::size_t bytes) __asm__("__wrap__Znwm");
void programs_delete(void* block, std::size_t bytes) noexcept __asm__("__real__ZdlPvm");
void librarys_delete(void* block, std::size_t bytes) noexcept __asm__("__wrap__ZdlPvm");

void* librarys_new(std::size_t bytes) {
    if (void* spare = take_spare_block(bytes)) {
        return spare;
    }
    for (;;) {
        try {
            return programs_new(bytes);
        } catch (const std::bad_alloc&) {
            if (!draw_on_reserve(bytes)) {
                throw;
            }
        }
    }
}

void librarys_delete(void* block, std::size_t bytes) noexcept {
    if (!keep_spare_block(block, bytes)) {
        programs_delete(block, bytes);
    }
}

}  // namespace ucxvmm::api
