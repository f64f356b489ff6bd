! What the graft mends in mpi_f08, mostly array sections. On two ranks, in host and then in device memory.
program f08
    use, intrinsic :: iso_c_binding
    use mpi_f08
    implicit none

    include 'support/cuda.inc'

    integer, parameter :: n = 24, face = n * n, cells = n**3
    type(MPI_Comm), parameter :: world = MPI_COMM_WORLD
    integer, target :: on_host(n, n, n, 2), by_rank(n, n, n, 0:1)
    integer, pointer, contiguous :: on_device(:, :, :, :), a(:, :, :), b(:, :, :)
    integer :: mine(n, n, n), theirs(n, n, n), expected(n, n, n)
    integer :: rank, peer, i, failures
    type(c_ptr) :: context, address

    call MPI_Init()
    call MPI_Comm_rank(world, rank)
    if (cu_init(0) /= 0) error stop 'cuInit'
    if (cu_retain(context, 0) /= 0) error stop 'cuDevicePrimaryCtxRetain'
    if (cu_set_current(context) /= 0) error stop 'cuCtxSetCurrent'
    if (cu_allocate(address, c_sizeof(on_host)) /= 0) error stop 'cuMemAlloc'
    call c_f_pointer(address, on_device, shape(on_host))
    peer = 1 - rank
    by_rank = reshape([(i, i = 1, 2 * cells)], shape(by_rank))
    mine = by_rank(:, :, :, rank)
    theirs = by_rank(:, :, :, peer)
    failures = 0
    call try(on_host)
    call try(on_device)
    call MPI_Finalize()
    if (failures > 0) error stop
    print '(a)', 'right'

contains

    subroutine try(arrays)
        integer, target, contiguous :: arrays(:, :, :, :)
        a => arrays(:, :, :, 1)
        b => arrays(:, :, :, 2)
        call copy(mine, a)
        call clear()
        call messages()
        call collectives()
        call windows_and_files()
        call refusals()
        call a_halo_on_a_grid()
    end subroutine

    subroutine copy(from, to)
        integer :: from(:, :, :), to(:, :, :)
        call MPI_Sendrecv(from, cells, MPI_INTEGER, 0, 0, to, cells, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE)
    end subroutine

    subroutine clear()
        expected = -1
        call copy(expected, b)
    end subroutine

    subroutine expect(holds, what)
        logical :: holds
        character(*) :: what
        if (holds) return
        print '(2a)', 'wrong: ', what
        failures = failures + 1
    end subroutine

    subroutine compare(what)
        character(*) :: what
        integer :: found(n, n, n)
        call copy(b, found)
        call expect(all(found == expected), what)
        call clear()
    end subroutine

    subroutine trade(from, to, count, type)
        integer, asynchronous :: from(..), to(..)
        integer :: count
        type(MPI_Datatype) :: type
        type(MPI_Request) :: requests(2)
        call MPI_Irecv(to, count, type, peer, 0, world, requests(1))
        call MPI_Isend(from, count, type, peer, 0, world, requests(2))
        call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    end subroutine

    subroutine messages()
        type(MPI_Datatype) :: every_other
        call trade(a(2, :, :), b(n, :, :), face, MPI_INTEGER)
        expected(n, :, :) = theirs(2, :, :)
        call compare('a face across the first axis')

        call trade(a(2:3, :, :), b(5:6, :, n:1:-1), 8 * face, MPI_BYTE)
        expected(5:6, :, n:1:-1) = theirs(2:3, :, :)
        call compare('a thick face as bytes, turned over')

        call trade(a(1:5, 1:4, :), b(2:10:2, 3:6, :), 20 + 10 + 3, MPI_INTEGER)
        expected(2:10:2, 3:6, 1) = theirs(1:5, 1:4, 1)
        expected(2:10:2, 3:4, 2) = theirs(1:5, 1:2, 2)
        expected(2:6:2, 5, 2) = theirs(1:3, 3, 2)
        call compare('a count that ends within a column')

        call MPI_Type_vector(n / 2, 1, 2, MPI_INTEGER, every_other)
        call MPI_Type_commit(every_other)
        call MPI_Sendrecv(a(1, :, 1), 1, every_other, peer, 0, b(1, 1, :), 1, every_other, peer, 0, world, &
                          MPI_STATUS_IGNORE)
        call MPI_Type_free(every_other)
        expected(1, 1, 1:n:2) = theirs(1, 1:n:2, 1)
        call compare('a type with gaps of its own')
    end subroutine

    subroutine collectives()
        call MPI_Allreduce(a(:, 2, :), b(3, :, :), face, MPI_INTEGER, MPI_SUM, world)
        expected(3, :, :) = mine(:, 2, :) + theirs(:, 2, :)
        call compare('an allreduce')

        call MPI_Allgather(a(1, :, 1), n, MPI_INTEGER, b(:, 2, 1:2), n, MPI_INTEGER, world)
        expected(:, 2, 1:2) = by_rank(1, :, 1, :)
        call compare('an allgather')

        call MPI_Scatter(a(:, 3, 1:2), n, MPI_INTEGER, b(1, :, 1), n, MPI_INTEGER, 0, world)
        expected(1, :, 1) = by_rank(:, 3, 1 + rank, 0)
        call compare('a scatter')

        call MPI_Alltoallv(a(1, 1:2, 1), [1, 1], [0, 1], MPI_INTEGER, b(1, 1, :), [1, 1], [5, 2], MPI_INTEGER, world)
        expected(1, 1, [6, 3]) = by_rank(1, 1 + rank, 1, :)
        call compare('an alltoallv')
    end subroutine

    subroutine windows_and_files()
        type(MPI_Win) :: window
        type(MPI_File) :: file
        type(MPI_Request) :: request
        character(4096) :: path
        call MPI_Win_create(b, 4_MPI_ADDRESS_KIND * cells, 4, MPI_INFO_NULL, world, window)
        call MPI_Win_fence(0, window)
        call MPI_Accumulate(a(2, :, :), face, MPI_INTEGER, peer, 0_MPI_ADDRESS_KIND, face, MPI_INTEGER, MPI_SUM, window)
        call MPI_Win_fence(0, window)
        call MPI_Win_free(window)
        expected(:, :, 1) = theirs(2, :, :) - 1
        call compare('an accumulate')

        call get_command_argument(1, path)
        call MPI_File_open(world, path, MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file)
        call MPI_File_iwrite_at_all(file, 4_MPI_OFFSET_KIND * face * rank, a(2, :, :), face, MPI_INTEGER, request)
        call MPI_Wait(request, MPI_STATUS_IGNORE)
        call MPI_File_iread_at_all(file, 4_MPI_OFFSET_KIND * face * rank, b(:, 4, :), face, MPI_INTEGER, request)
        call MPI_Wait(request, MPI_STATUS_IGNORE)
        call MPI_File_read_at(file, 4_MPI_OFFSET_KIND * face * rank, b(:, 1, :), int(face, MPI_COUNT_KIND), MPI_INTEGER, &
                              MPI_STATUS_IGNORE)
        call MPI_File_close(file)
        expected(:, 1, :) = mine(2, :, :)
        expected(:, 4, :) = mine(2, :, :)
        call compare('a file')
    end subroutine

    subroutine a_halo_on_a_grid()
        integer(MPI_ADDRESS_KIND), parameter :: places(2) = [0, 4 * (cells - face)]
        type(MPI_Comm) :: ring
        type(MPI_Request) :: requests(1)
        integer :: which
        call MPI_Cart_create(world, 1, [2], [.true.], .false., ring)
        call MPI_Neighbor_alltoallw(a, [face, face], places, [MPI_INTEGER, MPI_INTEGER], &
                                    b, [face, face], places, [MPI_INTEGER, MPI_INTEGER], ring)
        call MPI_Comm_free(ring)
        expected(:, :, [1, n]) = theirs(:, :, [n, 1])
        call compare('a halo on a grid')

        requests = MPI_REQUEST_NULL
        call MPI_Waitany(1, requests, which, MPI_STATUS_IGNORE)
        call expect(which == MPI_UNDEFINED, 'the index of no request')
    end subroutine

    subroutine refusals()
        type(MPI_Comm) :: comm
        type(MPI_Request) :: request
        character(MPI_MAX_ERROR_STRING) :: cause
        integer :: error, length
        call MPI_Comm_dup(world, comm)
        call MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN)
        call MPI_Iallreduce(a(1, :, 1), b(:, 1, 1), n, MPI_INTEGER, MPI_SUM, comm, request, error)
        call MPI_Error_string(error, cause, length)
        call expect(index(cause(:length), 'only a blocking call') > 0, 'a nonblocking allreduce')
        call MPI_Send(a(1, :, 1), n + 1, MPI_INTEGER, peer, 0, comm, error)
        call MPI_Error_string(error, cause, length)
        call expect(index(cause(:length), 'exceeds the array section') > 0, 'too large a count')
        call MPI_Comm_free(comm)
    end subroutine
end program
