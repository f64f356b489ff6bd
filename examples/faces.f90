! Passes a face of an array in GPU memory round a ring, with mpi_f08. It calls the CUDA driver
! itself, so any Fortran compiler will do:
!     mpifort faces.f90 -L/usr/local/cuda/lib64/stubs -lcuda -o faces && mpiexec -n 2 ./faces
program faces
    use, intrinsic :: iso_c_binding
    use mpi_f08
    implicit none

    interface
        integer(c_int) function cu_init(flags) bind(c, name='cuInit')
            import
            integer(c_int), value :: flags
        end function
        integer(c_int) function cu_retain(context, device) bind(c, name='cuDevicePrimaryCtxRetain')
            import
            type(c_ptr), intent(out) :: context
            integer(c_int), value :: device
        end function
        integer(c_int) function cu_set_current(context) bind(c, name='cuCtxSetCurrent')
            import
            type(c_ptr), value :: context
        end function
        integer(c_int) function cu_alloc(address, bytes) bind(c, name='cuMemAlloc_v2')
            import
            type(c_ptr), intent(out) :: address
            integer(c_size_t), value :: bytes
        end function
        integer(c_int) function cu_copy(to, from, bytes) bind(c, name='cuMemcpy')
            import
            type(c_ptr), value :: to, from
            integer(c_size_t), value :: bytes
        end function
        integer(c_int) function cu_synchronize() bind(c, name='cuCtxSynchronize')
            import
        end function
    end interface

    integer, parameter :: edge = 66, depth = 2
    integer(c_size_t), parameter :: bytes = 8_c_size_t*edge**3
    real(c_double), allocatable, target :: on_host(:, :, :)
    real(c_double), allocatable :: expected(:, :, :), neighbour(:, :, :)
    ! Contiguous, or the compiler might copy it on the host to pass it.
    real(c_double), pointer, contiguous :: on_gpu(:, :, :)
    type(c_ptr) :: context, address
    type(MPI_Datatype) :: boundary, ghosts
    integer :: rank, ranks, left, right, wrong

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    left = modulo(rank - 1, ranks)
    right = modulo(rank + 1, ranks)

    call check(cu_init(0))
    call check(cu_retain(context, 0))
    call check(cu_set_current(context))
    call check(cu_alloc(address, bytes))
    call c_f_pointer(address, on_gpu, [edge, edge, edge])
    allocate (on_host, source=field_of(rank))
    call check(cu_copy(address, c_loc(on_host), bytes))
    call check(cu_synchronize())

    boundary = face(edge - depth)
    ghosts = face(0)
    call MPI_Sendrecv(on_gpu, 1, boundary, right, 0, on_gpu, 1, ghosts, left, 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE)

    call check(cu_copy(c_loc(on_host), address, bytes))
    allocate (expected, source=field_of(rank))
    allocate (neighbour, source=field_of(left))
    expected(:depth, :, :) = neighbour(edge - depth + 1:, :, :)
    wrong = count(abs(on_host - expected) > 0)
    call MPI_Allreduce(MPI_IN_PLACE, wrong, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    if (rank == 0) print '(i0, a)', wrong, ' elements differ'
    call MPI_Type_free(boundary)
    call MPI_Type_free(ghosts)
    call MPI_Finalize()
    if (wrong /= 0) error stop

contains

    subroutine check(result)
        integer(c_int), intent(in) :: result
        if (result /= 0) error stop 'a call of the CUDA driver failed'
    end subroutine

    ! The planes from `start` on along the first axis, whose elements lie far apart.
    type(MPI_Datatype) function face(start)
        integer, intent(in) :: start
        call MPI_Type_create_subarray(3, [edge, edge, edge], [depth, edge, edge], [start, 0, 0], &
                                      MPI_ORDER_FORTRAN, MPI_DOUBLE_PRECISION, face)
        call MPI_Type_commit(face)
    end function

    function field_of(owner) result(field)
        integer, intent(in) :: owner
        real(c_double), allocatable :: field(:, :, :)
        integer :: i, j, k
        allocate (field(edge, edge, edge))
        do concurrent(i=1:edge, j=1:edge, k=1:edge)
            field(i, j, k) = i + edge*(j + edge*(k + edge*owner))
        end do
    end function

end program
