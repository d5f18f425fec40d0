! This module gives variables their axes, grids and attributes. It is local, and never fails.
module ckpt_descriptions
  use ckpt_variables
  implicit none
  private
  public :: ckpt_describe

contains

  ! Returns var with a description in place of any earlier one. Axes, origin and spacing are in Fortran's
  ! order, and each attribute is 'name=text'. Trailing blanks and blank attributes are dropped.
  type(ckpt_var) function ckpt_describe(var, axes, origin, spacing, attrs) result(v)
    type(ckpt_var), intent(in) :: var
    character(*), intent(in), optional :: axes(:), attrs(:)
    real(c_double), intent(in), optional :: origin(:), spacing(:)
    integer :: used, i
    v = var
    v%named_axes = 0
    v%attrs = 0
    used = 0
    if (present(axes)) then
      do i = size(axes), 1, -1
        call add(axes(i), v%named_axes)
      end do
    end if
    if (present(attrs)) then
      do i = 1, size(attrs)
        if (attrs(i) /= '') call add(attrs(i), v%attrs)
      end do
    end if
    v%has_grid = present(origin) .or. present(spacing)
    if (v%has_grid .and. .not. (present(origin) .and. present(spacing))) then
      call refuse(v%data, 'a grid needs both an origin and a spacing')
    else if (v%has_grid) then
      if (size(origin) == v%axes .and. size(spacing) == v%axes) then
        v%origin(:v%axes) = origin(v%axes:1:-1)
        v%spacing(:v%axes) = spacing(v%axes:1:-1)
      else
        call refuse(v%data, 'only an array can have a grid, whose origin and spacing need a number for each axis')
      end if
    end if
  contains
    subroutine add(text, count)
      character(*), intent(in) :: text
      integer, intent(inout) :: count
      integer :: last
      last = used + len_trim(text) + 1
      if (last > len(v%labels) .or. index(text, c_null_char) > 0) then
        call refuse(v%data, 'its axes and attributes have at most 1024 characters together, and no NUL')
      else
        v%labels(used + 1:last) = trim(text)//c_null_char
        used = last
        count = count + 1
      end if
    end subroutine
  end function
end module
