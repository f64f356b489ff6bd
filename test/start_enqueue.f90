! The mpi_f08 bindings of the calls that start persistent requests on a stream, on two ranks.
program start_enqueue
    use, intrinsic :: iso_c_binding
    use mpi_f08
    implicit none

    include 'support/cuda.inc'

    type(c_ptr) :: context
    type(MPI_Info) :: info
    type(MPIX_Stream) :: stream
    type(MPI_Comm) :: comm
    type(MPI_Request) :: requests(2)
    integer, asynchronous :: sent, received
    integer :: rank

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    if (cu_init(0) /= 0) error stop 'cuInit'
    if (cu_retain(context, 0) /= 0) error stop 'cuDevicePrimaryCtxRetain'
    if (cu_set_current(context) /= 0) error stop 'cuCtxSetCurrent'
    call MPI_Info_create(info)
    call MPI_Info_set(info, 'type', 'cudaStream_t')
    call MPI_Info_set(info, 'value', repeat('0', 16)) ! the default stream
    call MPIX_Stream_create(info, stream)
    call MPIX_Stream_comm_create(MPI_COMM_WORLD, stream, comm)
    call MPI_Send_init(sent, 1, MPI_INTEGER, 1 - rank, 0, comm, requests(1))
    call MPI_Recv_init(received, 1, MPI_INTEGER, 1 - rank, 0, comm, requests(2))

    sent = rank
    call MPIX_Startall_enqueue(2, requests)
    call MPIX_Waitall_enqueue(2, requests, MPI_STATUSES_IGNORE)
    if (cu_synchronize() /= 0) error stop 'cuCtxSynchronize'
    if (received /= 1 - rank) error stop 'the first run'

    sent = 10 + rank
    call MPIX_Start_enqueue(requests(1))
    call MPIX_Start_enqueue(requests(2))
    call MPIX_Waitall_enqueue(2, requests, MPI_STATUSES_IGNORE)
    if (cu_synchronize() /= 0) error stop 'cuCtxSynchronize'
    if (received /= 11 - rank) error stop 'the second run'

    call MPI_Request_free(requests(1))
    call MPI_Request_free(requests(2))
    call MPI_Comm_free(comm)
    call MPIX_Stream_free(stream)
    call MPI_Info_free(info)
    call MPI_Finalize()
    print '(a)', 'ok'
end program
