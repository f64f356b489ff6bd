#pragma once

#include "test/mpi/fixture.hpp"

namespace kit {

// Over some memory, in bytes unless a unit is given. Errors are returned.
class Window {
  public:
    Window(void* base, std::size_t size, int unit = 1) {
        MPI_Win_create(base, static_cast<MPI_Aint>(size), unit, MPI_INFO_NULL, MPI_COMM_WORLD,
                       &handle_);
        MPI_Win_set_errhandler(handle_, MPI_ERRORS_RETURN);
    }
    explicit Window(const Array& array)
        : Window(array.data(), static_cast<std::size_t>(array.type.span().second)) {}
    Window() { MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &handle_); }
    Window(const Window&) = delete;
    Window& operator=(const Window&) = delete;
    ~Window() { MPI_Win_free(&handle_); }

    operator MPI_Win() const { return handle_; }  // NOLINT(google-explicit-constructor)

  private:
    MPI_Win handle_ = MPI_WIN_NULL;
};

}  // namespace kit
