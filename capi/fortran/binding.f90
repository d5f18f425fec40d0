! This module hands variables to C. Most data stays where it is. What C has no type for gets a
! stand-in: default logicals, and counts and ids of 32 bits.
module ckpt_bindings
  use, intrinsic :: iso_fortran_env, only: int8
  use ckpt_variables
  implicit none
  private
  public :: bound, bind_vars, bind_to_count, finish_count, copy_back, release

  ! Before a read, each stand-in of a logical is its value plus this. So copy_back can tell what was
  ! read, and does not write a halo over another box of the same array.
  integer(int8), parameter :: unread = 2

  ! The memory that one C variable points to.
  type :: binding
    type(ckpt_var) :: var = ckpt_var()
    character(:), allocatable :: problem
    integer(int8), allocatable :: bools(:)
    integer(int64), allocatable :: ids(:)
    type(c_ptr), allocatable :: labels(:) ! two lists that end with NULL: the axes and the attributes
    type(c_ptr) :: address = c_null_ptr
    integer(int64) :: count = 0, first_count = 0
  end type

  ! The variables of one call, as list and count are for C.
  type :: bound
    type(c_ptr) :: list = c_null_ptr
    integer(c_int) :: count = 0
    type(binding), allocatable :: bindings(:)
    type(c_var), allocatable :: c_vars(:)
    type(bound), pointer :: earlier => null()
  end type

contains

  ! Binds vars for a save or, if reading, for a restore. C points into the result until release.
  function bind_vars(vars, reading) result(b)
    type(ckpt_var), intent(in) :: vars(:)
    logical, intent(in) :: reading
    type(bound), pointer :: b
    integer :: i
    allocate (b)
    allocate (b%bindings(size(vars)), b%c_vars(size(vars)))
    do i = 1, size(vars)
      b%bindings(i)%var = vars(i)
      b%c_vars(i) = bind_var(b%bindings(i), reading)
    end do
    b%count = size(vars)
    if (b%count > 0) b%list = c_loc(b%c_vars)
  end function

  ! Binds rows to memory that C allocates, which finish_count frees.
  function bind_to_count(rows) result(b)
    type(ckpt_var), intent(in) :: rows
    type(bound), pointer :: b
    type(binding), pointer :: only
    b => bind_vars([invalid_var(rows%name, 'only rows can be counted')], reading=.true.)
    if (rows%kind /= rows_kind) return
    only => b%bindings(1)
    only%var = rows
    only%first_count = -1
    if (rows%data%element%problem /= '') then
      b%c_vars(1) = bind_var(only, reading=.true.)
    else
      b%c_vars(1) = c_rows(c_loc(only%var%name), c_type(rows%data, rows%inner), c_loc(only%address), c_loc(only%count))
      b%c_vars(1) = modified(b%c_vars(1), only)
    end if
  end function

  ! Gives the program the count, and leaves nothing for C or copy_back to undo.
  subroutine finish_count(b)
    type(bound), intent(inout) :: b
    call copy_back(b, undone=.false.)
    call c_free(b%bindings(1)%address)
    b%bindings(1) = binding()
  end subroutine

  type(c_var) function bind_var(b, reading) result(c)
    type(binding), intent(inout), target :: b
    logical, intent(in) :: reading
    type(ckpt_var), pointer :: v
    type(c_ptr) :: name
    integer(int64) :: capacity
    v => b%var
    name = c_loc(v%name)
    if (v%kind == unbuilt) call refuse(v%data, 'it was not built by ckpt_array or its like')
    if (v%kind == rows_kind .and. .not. (associated(v%count32) .or. associated(v%count64))) &
      call refuse(v%data, 'its count is not allocated')
    if (v%data%element%problem == '') call allocate_stand_ins(b)
    if (v%data%element%problem /= '') then
      b%problem = to_c(v%data%element%problem)
      c = c_invalid(name, c_loc(b%problem))
      return
    end if
    b%address = v%data%at%address
    if (is_wide(v%data)) call narrow_logicals(b, reading)
    select case (v%kind)
    case (array_kind)
      c = c_array(name, c_type(v%data, v%inner), b%address, v%axes, row_major(v%shape), row_major(v%offset), row_major(v%size))
      c = c_halo(c, row_major(v%low), row_major(v%high))
    case (rows_kind)
      capacity = v%data%at%extents(v%data%at%rank)
      if (associated(v%count64)) then
        b%count = v%count64
      else
        b%count = v%count32
        capacity = min(capacity, int(huge(v%count32), int64))
      end if
      b%first_count = b%count
      c = c_rows_in(name, c_type(v%data, v%inner), b%address, capacity, c_loc(b%count))
    case (keyed_kind)
      c = c_keyed(name, c_type(v%data, v%inner), wide_ids(b), b%address, v%ids%at%extents(1))
    case (value_kind)
      c = c_value(name, c_type(v%data, v%inner), b%address)
    case default
      call find_string(b)
      c = c_allocator(c_text(name, c_loc(b%address), c_loc(b%count)), c_funloc(resize_string), c_loc(b%var))
    end select
    c = modified(c, b)
    if (.not. reading) c = described(c, b)
  contains
    function row_major(numbers)
      integer(int64), intent(in) :: numbers(max_axes)
      integer(int64) :: row_major(max_axes)
      row_major = cshift(numbers(max_axes:1:-1), -v%axes)
    end function
  end function

  type(c_var) function modified(plain, b) result(c)
    type(c_var), intent(in) :: plain
    type(binding), intent(in), target :: b
    c = plain
    if (b%var%sparse) c = c_sparse(c)
    if (b%var%local) c = c_local(c)
    if (b%var%has_from) c = c_from(c, b%var%from)
    if (b%var%optional) c = c_optional(c)
    if (b%var%partial) c = c_partial(c)
    if (b%var%float32) c = c_float32(c)
    if (b%var%accuracy == absolute) c = c_tolerance(c, b%var%tolerance)
    if (b%var%accuracy == relative) c = c_relative_tolerance(c, b%var%tolerance)
    if (b%var%unpacked) c = c_unpacked(c)
    if (b%var%record /= 0) c = c_record(c, int(merge(b%var%record - 1, b%var%record, b%var%record > 0), c_int64_t))
    if (b%var%lead /= '') c = c_follow(c, c_loc(b%var%lead))
    if (associated(b%var%call_owner)) c = c_owner(c, c_funloc(owner_of), c_loc(b%var))
  end function

  type(c_var) function described(plain, b) result(c)
    type(c_var), intent(in) :: plain
    type(binding), intent(inout), target :: b
    integer :: first, i
    c = plain
    if (b%var%has_grid) c = c_grid(c, c_loc(b%var%origin), c_loc(b%var%spacing))
    if (b%var%named_axes + b%var%attrs == 0) return
    allocate (b%labels(b%var%named_axes + b%var%attrs + 2))
    b%labels(:) = c_null_ptr
    first = 1
    do i = 1, b%var%named_axes + b%var%attrs
      b%labels(merge(i, i + 1, i <= b%var%named_axes)) = c_loc(b%var%labels(first:first))
      first = first + index(b%var%labels(first:), c_null_char)
    end do
    c = c_attrs(c_axes(c, c_loc(b%labels(1))), c_loc(b%labels(b%var%named_axes + 2)))
  end function

  integer(c_int) function owner_of(row, context) bind(C, name='')
    type(c_ptr), value :: row, context
    type(ckpt_var), pointer :: v
    call c_f_pointer(context, v)
    owner_of = v%call_owner(v%owner, row, product(v%data%at%extents(:v%inner)))
  end function

  function logicals(data)
    type(ckpt_data), intent(in) :: data
    logical, pointer, contiguous :: logicals(:)
    call c_f_pointer(data%at%address, logicals, [product(data%at%extents(:data%at%rank))])
  end function

  ! An assignment would allocate them too, but would end the program if memory is short.
  subroutine allocate_stand_ins(b)
    type(binding), intent(inout) :: b
    integer :: status
    status = 0
    associate (data => b%var%data, ids => b%var%ids%at)
      if (is_wide(data)) allocate (b%bools(product(data%at%extents(:data%at%rank))), stat=status)
      if (status == 0 .and. ids%bytes == 4) allocate (b%ids(ids%extents(1)), stat=status)
      if (status /= 0) call refuse(data, 'there is no memory for a copy of its default logicals or 32-bit ids')
    end associate
  end subroutine

  subroutine narrow_logicals(b, reading)
    type(binding), intent(inout), target :: b
    logical, intent(in) :: reading
    logical, pointer, contiguous :: cells(:)
    cells => logicals(b%var%data)
    b%bools(:) = merge(1_int8, 0_int8, cells) + merge(unread, 0_int8, reading)
    if (size(cells, kind=int64) > 0) b%address = c_loc(b%bools)
  end subroutine

  type(c_ptr) function wide_ids(b)
    type(binding), intent(inout), target :: b
    integer(int32), pointer :: ids(:)
    wide_ids = b%var%ids%at%address
    if (b%var%ids%at%bytes == 8 .or. b%var%ids%at%extents(1) == 0) return
    call c_f_pointer(b%var%ids%at%address, ids, b%var%ids%at%extents(:1))
    b%ids(:) = ids
    wide_ids = c_loc(b%ids)
  end function

  ! Sets the address and the count of the characters to save.
  subroutine find_string(b)
    type(binding), intent(inout) :: b
    character(b%var%data%at%bytes), pointer :: fixed
    if (associated(b%var%text)) then
      if (.not. allocated(b%var%text%chars)) b%var%text%chars = ''
      b%count = len(b%var%text%chars, int64)
      if (b%count > 0) b%address = c_loc(b%var%text%chars)
    else
      call c_f_pointer(b%address, fixed)
      b%count = len_trim(fixed, int64)
    end if
  end subroutine

  type(c_ptr) function resize_string(length, context) result(address) bind(C, name='')
    integer(c_int64_t), value :: length
    type(c_ptr), value :: context
    type(ckpt_var), pointer :: v
    character, pointer :: fixed(:)
    integer :: status
    call c_f_pointer(context, v)
    address = c_null_ptr
    if (associated(v%text)) then
      if (allocated(v%text%chars)) deallocate (v%text%chars)
      allocate (character(length) :: v%text%chars, stat=status)
      if (status == 0 .and. length > 0) address = c_loc(v%text%chars)
    else if (length <= v%data%at%bytes) then
      address = v%data%at%address
      call c_f_pointer(address, fixed, [v%data%at%bytes])
      fixed = ' '
    end if
  end function

  ! Copies the stand-ins to the program's variables: after a read, or after C has undone one. C undoes
  ! only optional and sparse variables, and the others may no longer exist.
  subroutine copy_back(b, undone)
    type(bound), intent(inout) :: b
    logical, intent(in) :: undone
    logical, pointer, contiguous :: cells(:)
    integer(int64) :: j
    integer :: i
    do i = 1, b%count
      associate (it => b%bindings(i), v => b%bindings(i)%var)
        if (v%data%element%problem /= '' .or. (undone .and. .not. (v%optional .or. v%sparse))) cycle
        if (undone .or. it%count /= it%first_count) then ! Several variables may share a count.
          if (associated(v%count32)) v%count32 = int(it%count, int32)
          if (associated(v%count64)) v%count64 = it%count
        end if
        if (.not. allocated(it%bools)) cycle
        cells => logicals(v%data)
        do j = 1, size(cells, kind=int64)
          if (undone .or. it%bools(j) < unread) cells(j) = btest(it%bools(j), 0)
        end do
      end associate
    end do
  end subroutine

  ! Frees b and all that is earlier.
  subroutine release(b)
    type(bound), pointer, intent(inout) :: b
    type(bound), pointer :: earlier
    do while (associated(b))
      earlier => b%earlier
      deallocate (b)
      b => earlier
    end do
  end subroutine
end module
