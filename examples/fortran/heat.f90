! Heat solves the heat equation in a cube, and checkpoints as it goes. Kill it at any time and start
! it again, on any number of ranks: it resumes, and prints the checksums of an undisturbed run.
!
!   mpifort heat.f90 -o heat $(pkg-config --cflags --libs ckpt-fortran)
!   mpirun -n 4 ./heat -dir run -n 48 -steps 400 -every 50
!
! The exit status is 75 if the program has saved and stopped because of a signal or a deadline, and
! wants to be run again. It is 1 after an error, and 2 for a bad flag.
program heat
  use, intrinsic :: iso_fortran_env, only: error_unit, int64, output_unit, real64
  use mpi_f08
  use ckpt
  implicit none

  character(4096) :: dir = 'heat-checkpoints'
  character(32) :: every = '50'
  integer :: n = 48, steps = 400

  ! Each rank has the planes first to last, with one layer of ghost cells on every side.
  integer :: rank, ranks, first, last
  real(real64), allocatable, target :: u(:, :, :), next(:, :, :)
  real(real64), target :: time = 0

  type(ckpt_store) :: store
  integer :: level, ierr, closed, reason = 0

  call read_flags()
  call MPI_Init_thread(MPI_THREAD_MULTIPLE, level) ! which lets background saves commit by themselves
  call set_up()
  call ckpt_open(MPI_COMM_WORLD, dir, store, ierr, options=['interval='//every])
  if (ierr == 0) call solve()
  call ckpt_close(store, closed) ! Every rank has the same ierr, so all get here together.
  if ((ierr /= 0 .or. closed /= 0) .and. rank == 0) write (error_unit, '(2a)') 'heat: ', ckpt_error()
  call MPI_Finalize()
  if (ierr /= 0 .or. closed /= 0) stop 1, quiet = .true.
  if (reason == CKPT_STOP_SIGNAL .or. reason == CKPT_STOP_DEADLINE) stop 75, quiet = .true.

contains

  ! Lists the state, for saving and for restoring. It is called afresh each time, since u moves.
  function state()
    type(ckpt_var) :: state(2)
    state = [ckpt_array('u', u, shape=[n, n, n], start=[1, 1, first], count=[n, n, last - first + 1], halo=[1, 1, 1]), &
             ckpt_value('time', time)]
  end function

  subroutine solve()
    integer :: step
    logical :: due
    call ckpt_restore(store, state(), step, ierr)
    if (ierr == CKPT_ERR_NO_CHECKPOINT) ierr = 0
    if (ierr == 0) call report('start at', step)
    do while (step < steps .and. reason == 0 .and. ierr == 0)
      call advance()
      step = step + 1
      ! ckpt_tick alone would do. This program also reports each checkpoint once it is committed.
      if (step == steps) then
        call ckpt_save(store, step, state(), ierr)
      else
        call ckpt_due(store, step, due, reason, ierr)
        if (.not. due) cycle
        call ckpt_tick(store, step, state(), reason, ierr)
      end if
      if (ierr == 0) call ckpt_wait(store, ierr)
      if (ierr == 0) call report('saved', step)
    end do
  end subroutine

  subroutine set_up()
    integer :: k
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    if (n < ranks) error stop 'heat: each rank needs a plane'
    first = n*rank/ranks + 1
    last = n*(rank + 1)/ranks
    allocate (u(0:n + 1, 0:n + 1, first - 1:last + 1), source=0.0_real64)
    allocate (next, source=u)
    do k = first, last ! The rod along the last axis starts hot.
      u(n/3 + 1:n/2 + 1, n/4 + 1:n/2 + 1, k) = 99 + k
    end do
  end subroutine

  subroutine advance()
    real(real64), allocatable :: spare(:, :, :)
    integer :: below, above, i, j, k
    below = merge(rank - 1, MPI_PROC_NULL, rank > 0)
    above = merge(rank + 1, MPI_PROC_NULL, rank + 1 < ranks)
    call MPI_Sendrecv(u(:, :, first), (n + 2)**2, MPI_REAL8, below, 0, u(:, :, last + 1), (n + 2)**2, MPI_REAL8, above, 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    call MPI_Sendrecv(u(:, :, last), (n + 2)**2, MPI_REAL8, above, 1, u(:, :, first - 1), (n + 2)**2, MPI_REAL8, below, 1, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    do concurrent(k=first:last, j=1:n, i=1:n)
      next(i, j, k) = u(i, j, k) + 0.1_real64*(u(i - 1, j, k) + u(i + 1, j, k) + u(i, j - 1, k) + u(i, j + 1, k) + &
                                               u(i, j, k - 1) + u(i, j, k + 1) - 6*u(i, j, k))
    end do
    call move_alloc(u, spare)
    call move_alloc(next, u)
    call move_alloc(spare, next)
    time = time + 0.1_real64
  end subroutine

  ! Prints a checksum that does not depend on the number of ranks.
  subroutine report(event, step)
    character(*), intent(in) :: event
    integer, intent(in) :: step
    integer(int64) :: own, checksum
    integer :: i, j, k
    own = 0
    do k = first, last
      do j = 1, n
        do i = 1, n
          own = ieor(own, ishftc(transfer(u(i, j, k), own), mod(i + 7*j + 19*k, 64)))
        end do
      end do
    end do
    call MPI_Allreduce(own, checksum, 1, MPI_INTEGER8, MPI_BXOR, MPI_COMM_WORLD)
    if (rank == 0) print '(a, " step ", i0, ": time ", g0, " checksum ", z16.16)', event, step, time, checksum
    flush (output_unit)
  end subroutine

  subroutine read_flags()
    character(len(dir)) :: flag, text
    integer :: i, status
    do i = 1, command_argument_count(), 2
      call get_command_argument(i, flag)
      call get_command_argument(i + 1, text, status=status)
      select case (flag)
      case ('-dir')
        dir = text
      case ('-every')
        every = text(:len(every))
      case ('-n')
        read (text, *, iostat=status) n
      case ('-steps')
        read (text, *, iostat=status) steps
      case default
        status = 1
      end select
      if (status == 0) cycle
      write (error_unit, '(a)') 'usage: heat [-dir DIR] [-n CELLS] [-steps STEPS] [-every INTERVAL]'
      stop 2, quiet = .true.
    end do
  end subroutine
end program
