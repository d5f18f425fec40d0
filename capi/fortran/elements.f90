! This module describes a program's memory and the type of its elements. All of it is local, and none
! of it fails: a problem travels with the description, to the collective call that reports it.
module ckpt_elements
  use, intrinsic :: iso_fortran_env, only: int64
  use ckpt_c
  implicit none

  integer, parameter :: max_problem = 400

  ! The type of a variable's elements.
  type :: ckpt_type
    integer(c_int32_t) :: handle = 0
    integer(int64) :: bytes = 0 ! in the program's memory
    character(max_problem) :: problem = ''
  end type

  type(ckpt_type), parameter :: CKPT_BOOL = ckpt_type(1, 1), &
    CKPT_INT8 = ckpt_type(2, 1), CKPT_INT16 = ckpt_type(3, 2), CKPT_INT32 = ckpt_type(4, 4), CKPT_INT64 = ckpt_type(5, 8), &
    CKPT_UINT8 = ckpt_type(6, 1), CKPT_UINT16 = ckpt_type(7, 2), CKPT_UINT32 = ckpt_type(8, 4), CKPT_UINT64 = ckpt_type(9, 8), &
    CKPT_FLOAT32 = ckpt_type(10, 4), CKPT_FLOAT64 = ckpt_type(11, 8), &
    CKPT_COMPLEX64 = ckpt_type(12, 8), CKPT_COMPLEX128 = ckpt_type(13, 16)

  type(ckpt_type), parameter :: default_logical = ckpt_type(1, storage_size(.true.)/8), &
    quadruple = ckpt_type(problem='a checkpoint has no type for real128; copy the numbers to real64')

  ! A scalar or an array of the program, with the type of its elements.
  type :: ckpt_data
    type(memory) :: at = memory()
    type(ckpt_type) :: element = ckpt_type()
  end type

contains

  ! Returns data whose elements have the given type: one of ckpt_struct, or one that Fortran lacks.
  ! The address is c_loc(data). No pointer can take every type, so that is what proves that the data
  ! is a target, and that it has arrived here without a copy.
  type(ckpt_data) function ckpt_typed(data, address, type)
    type(*), target :: data(..)
    type(c_ptr), intent(in) :: address
    type(ckpt_type), intent(in) :: type
    type(memory) :: m
    call inspect(data, m)
    ckpt_typed = checked(m, type)
    if (.not. c_associated(address, m%address)) &
      call refuse(ckpt_typed, 'it is not contiguous, or the address is not its c_loc')
  end function

  type(ckpt_data) function checked(m, element) result(data)
    type(memory), intent(in) :: m
    type(ckpt_type), intent(in) :: element
    data%at = m
    data%element = element
    if (.not. c_associated(m%address)) then
      call refuse(data, 'it is not allocated')
    else if (.not. m%contiguous) then
      call refuse(data, 'it is not contiguous; pass the whole array, with halo, low or high for cells to leave out')
    else if (m%bytes /= element%bytes) then
      call refuse(data, 'its elements have '//decimal(m%bytes)//' bytes, but its type has '//decimal(element%bytes))
    end if
  end function

  ! Notes a problem, unless there is one already.
  subroutine refuse(data, problem)
    type(ckpt_data), intent(inout) :: data
    character(*), intent(in) :: problem
    if (data%element%problem == '') data%element%problem = problem
  end subroutine

  ! Reports whether the data consists of logicals that are wider than the stored bool.
  logical function is_wide(data)
    type(ckpt_data), intent(in) :: data
    is_wide = data%element%handle == CKPT_BOOL%handle .and. data%element%bytes > 1
  end function

  ! Returns the C type of what the first axes of data hold: x(3,2,:) holds double[2][3].
  integer(c_int32_t) function c_type(data, axes)
    type(ckpt_data), intent(in) :: data
    integer, intent(in) :: axes
    integer :: i
    c_type = data%element%handle
    do i = 1, axes
      c_type = c_vector(c_type, data%at%extents(i))
    end do
  end function

  function decimal(number)
    integer(int64), intent(in) :: number
    character(:), allocatable :: decimal
    character(20) :: digits
    write (digits, '(i0)') number
    decimal = trim(digits)
  end function

  ! Returns a list such as (4,5,6). The engine's messages have row-major lists, such as [6 5 4].
  function listed(numbers)
    integer(int64), intent(in) :: numbers(:)
    character(:), allocatable :: listed
    character(21*size(numbers) + 1) :: digits
    write (digits, '(*(i0, :, ","))') numbers
    listed = '('//trim(digits)//')'
  end function
end module
