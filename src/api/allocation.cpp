// The linker's --wrap sends the library's own calls of operator new here. The program's are left
// alone, and so is any operator new that it defines.
#include <new>

#include "base/reserve.hpp"

namespace ucxvmm::api {

void* programs_new(std::size_t bytes) __asm__("__real__Znwm");
void* librarys_new(std::size_t bytes) __asm__("__wrap__Znwm");

void* librarys_new(std::size_t bytes) {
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

}  // namespace ucxvmm::api
