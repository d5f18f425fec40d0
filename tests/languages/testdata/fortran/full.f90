! full DIR runs the manual's loop that writes a file, while the first scratch directory has no room.
program full
  use checks
  implicit none

  type(ckpt_store) :: store
  type(ckpt_checkpoint) :: checkpoint
  character(:), allocatable :: path
  real(real64), target :: time = 0
  integer :: u(100) = 7, step = 1, unit, closed, bytes

  call start()
  call ckpt_open(MPI_COMM_WORLD, argument(1), store, ierr)
  call ok('open')
  call execute_command_line('cat /dev/zero >/dev/shm/filler 2>/dev/null', exitstat=closed)
  call save()
  call ok('save')
  call ckpt_restore_begin(store, checkpoint, ierr)
  call ckpt_read_files(store, ierr)
  call ckpt_path(store, 'restart.bin', path, ierr)
  call ok('restore')
  inquire (file=path, size=bytes)
  call check(bytes >= 4*size(u), 'the whole file')
  call ckpt_restore_end(store, ierr)
  call ckpt_close(store, ierr)
  call MPI_Finalize(ierr)

contains

  subroutine save()
    include 'manual.inc'
  end subroutine
end program
