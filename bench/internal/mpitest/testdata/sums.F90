! The same sums through each of Fortran's bindings.
program sums
#if defined(F08)
  use mpi_f08
  implicit none
  type(MPI_Request) :: requests(1)
#elif defined(MODULE)
  use mpi
  implicit none
  integer :: requests(1)
#else
  implicit none
  include 'mpif.h'
  integer :: requests(1)
#endif
  integer :: rank, ranks, error
  integer, asynchronous :: counts(100)
  double precision :: values(1000), largest(1000)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  counts = 2**rank
  values = rank + 0.5d0
  call MPI_Iallreduce(MPI_IN_PLACE, counts, size(counts), MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1), error)
  call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE, error)
  if (any(counts /= 2**ranks - 1)) error stop 'MPI_Iallreduce'
  call MPI_Reduce(values, largest, size(values), MPI_DOUBLE_PRECISION, MPI_MAX, 1, MPI_COMM_WORLD, error)
  if (rank == 1 .and. any(largest /= ranks - 0.5d0)) error stop 'MPI_Reduce'
  call MPI_Allreduce(MPI_IN_PLACE, values, size(values), MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  if (any(values /= ranks**2 / 2d0)) error stop 'MPI_Allreduce'
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
end program
