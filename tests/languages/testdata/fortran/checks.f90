! These procedures end the job at the first expectation that fails. They use the module mpi.
module checks
  use, intrinsic :: iso_c_binding, only: c_loc
  use, intrinsic :: iso_fortran_env
  use mpi
  use ckpt
  implicit none

  integer :: rank, ranks, ierr

contains

  subroutine start()
    call MPI_Init(ierr)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierr)
  end subroutine

  function argument(i)
    integer, intent(in) :: i
    character(4096) :: argument
    call get_command_argument(i, argument)
  end function

  subroutine check(condition, what)
    logical, intent(in) :: condition
    character(*), intent(in) :: what
    if (condition) return
    write (error_unit, '(*(g0))') 'rank ', rank, ': ', what, ' has failed (ierr ', ierr, '; last error: ', ckpt_error(), ')'
    error stop
  end subroutine

  subroutine ok(what)
    character(*), intent(in) :: what
    call check(ierr == 0, what)
  end subroutine

  ! Expects a code, and an error that contains text.
  subroutine failed(code, text)
    integer, intent(in) :: code
    character(*), intent(in) :: text
    call check(ierr == code, 'the code of "'//text//'"')
    call check(index(ckpt_error(), text) > 0, 'the error "'//text//'"')
  end subroutine

  ! Divides 1 to n among the ranks.
  subroutine split(n, first, last)
    integer, intent(in) :: n
    integer, intent(out) :: first, last
    first = n*rank/ranks + 1
    last = n*(rank + 1)/ranks
  end subroutine

  elemental logical function same(a, b)
    real(real64), intent(in) :: a, b
    same = transfer(a, 0_int64) == transfer(b, 0_int64)
  end function
end module
