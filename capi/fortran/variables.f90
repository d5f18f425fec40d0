! This module builds variables, whatever the type of their data. generic.inc has the calls that a
! program sees. All of it is local, and none of it fails.
module ckpt_variables
  use, intrinsic :: iso_fortran_env, only: int32
  use ckpt_elements
  implicit none

  integer, parameter :: max_name = 255

  enum, bind(C)
    enumerator :: unbuilt, array_kind, rows_kind, keyed_kind, value_kind, string_kind
  end enum

  enum, bind(C)
    enumerator :: exact, absolute, relative
  end enum

  ! Holds a string of deferred length, which a restore can then reallocate. Fortran has no pointer
  ! to an allocatable itself.
  type :: ckpt_text
    character(:), allocatable :: chars
  end type

  ! Names a part of the program's state, and points to its memory. The components are the library's own.
  ! None is allocatable, because gfortran leaks those in an array constructor.
  type :: ckpt_var
    integer :: kind = unbuilt
    character(max_name + 1) :: name = c_null_char, lead = '' ! for C
    type(ckpt_data) :: data = ckpt_data()
    integer :: inner = 0 ! how many of the data's first axes make one element
    logical :: optional = .false., partial = .false., float32 = .false., sparse = .false., local = .false.

    integer :: axes = 0
    integer(int64), dimension(max_axes) :: shape = 0, offset = 0, size = 0, low = 0, high = 0 ! in Fortran's order

    integer(int32), pointer :: count32 => null()
    integer(int64), pointer :: count64 => null()
    type(c_funptr) :: owner = c_null_funptr
    procedure(owner_caller), pointer, nopass :: call_owner => null()

    type(ckpt_data) :: ids = ckpt_data()
    type(ckpt_text), pointer :: text => null()
    logical :: has_from = .false.
    integer :: from = 0

    integer :: accuracy = exact
    real(c_double) :: tolerance = 0

    logical :: unpacked = .false.
    integer :: record = 0 ! which stands for the whole dataset

    ! The description, as C wants it. Labels has the names of the axes and then the attributes, each before a NUL.
    character(1024) :: labels = ''
    integer :: named_axes = 0, attrs = 0
    logical :: has_grid = .false.
    real(c_double), dimension(max_axes) :: origin = 0, spacing = 0
  end type

  abstract interface
    ! Calls an owner, whose interface depends on the data's type, on a row of so many numbers.
    integer function owner_caller(owner, row, length)
      import
      type(c_funptr), intent(in) :: owner
      type(c_ptr), intent(in) :: row
      integer(int64), intent(in) :: length
    end function
  end interface

  ! A string that is the same on every rank or, if it is local, each rank's own. One of fixed length
  ! is saved without its trailing blanks, and a ckpt_text exactly.
  interface ckpt_string
    module procedure fixed_string, deferred_string
  end interface

  ! A save may round each finite floating-point number of a variable by up to a bound.
  interface ckpt_tolerance
    module procedure tolerance32, tolerance64
  end interface

  ! The same, with a share of the variable's range over all ranks.
  interface ckpt_relative_tolerance
    module procedure relative_tolerance32, relative_tolerance64
  end interface

contains

  logical function given(flag)
    logical, intent(in), optional :: flag
    given = .false.
    if (present(flag)) given = flag
  end function

  type(ckpt_var) function new_var(kind, name, data, optional, partial, float32) result(v)
    integer, intent(in) :: kind
    character(*), intent(in) :: name
    type(ckpt_data), intent(in) :: data
    logical, intent(in), optional :: optional, partial, float32
    v%kind = kind
    v%data = data
    call set_name(v%name, name, v%data)
    v%optional = given(optional)
    v%partial = given(partial)
    v%float32 = given(float32)
  end function

  ! ckpt_import gives the variable the values that netCDF's conventions mean.
  type(ckpt_var) function ckpt_unpacked(var) result(v)
    type(ckpt_var), intent(in) :: var
    v = var
    v%unpacked = .true.
  end function

  ! ckpt_import reads one index of the dataset's slowest axis. The first is 1, and the last -1.
  type(ckpt_var) function ckpt_record(var, index) result(v)
    type(ckpt_var), intent(in) :: var
    integer, intent(in) :: index
    v = var
    v%record = index
    if (index == 0) call refuse(v%data, 'the first record is 1, not 0')
  end function

  type(ckpt_var) function tolerance64(var, bound) result(v)
    type(ckpt_var), intent(in) :: var
    real(c_double), intent(in) :: bound
    v = var
    v%accuracy = absolute
    v%tolerance = bound
  end function

  type(ckpt_var) function tolerance32(var, bound) result(v)
    type(ckpt_var), intent(in) :: var
    real(c_float), intent(in) :: bound
    v = tolerance64(var, real(bound, c_double))
  end function

  type(ckpt_var) function relative_tolerance64(var, share) result(v)
    type(ckpt_var), intent(in) :: var
    real(c_double), intent(in) :: share
    v = tolerance64(var, share)
    v%accuracy = relative
  end function

  type(ckpt_var) function relative_tolerance32(var, share) result(v)
    type(ckpt_var), intent(in) :: var
    real(c_float), intent(in) :: share
    v = relative_tolerance64(var, real(share, c_double))
  end function

  subroutine set_name(field, name, data)
    character(max_name + 1), intent(out) :: field
    character(*), intent(in) :: name
    type(ckpt_data), intent(inout) :: data
    field = to_c(name(:min(len(name), max_name)))
    if (len_trim(name) > max_name) call refuse(data, 'a name has at most 255 characters')
  end subroutine

  ! Returns a variable that every rank refuses.
  type(ckpt_var) function invalid_var(name, problem)
    character(*), intent(in) :: name, problem
    invalid_var = new_var(value_kind, name, ckpt_data(element=ckpt_type(problem=problem)))
  end function

  type(ckpt_var) function array_var(name, data, shape, start, count, halo, low, high, sparse, optional, partial, float32) result(v)
    character(*), intent(in) :: name
    type(ckpt_data), intent(in) :: data
    integer(int64), intent(in) :: shape(:), start(:), count(:)
    integer, intent(in), optional :: halo(:), low(:), high(:)
    logical, intent(in), optional :: sparse, optional, partial, float32
    integer :: n
    v = new_var(array_kind, name, data, optional, partial, float32)
    v%sparse = given(sparse)
    n = size(shape)
    if (n < 1 .or. n > max_axes .or. size(start) /= n .or. size(count) /= n) then
      call refuse(v%data, 'its shape, start and count must have one length, from 1 to 16')
    else if (any(start < 1 .or. count < 0 .or. start - 1 > shape - count)) then
      call refuse(v%data, 'start '//listed(start)//' and count '//listed(count)//' lie outside shape '//listed(shape)// &
                  ', whose indexes start at 1')
    else
      v%axes = n
      v%inner = max(data%at%rank - n, 0)
      v%shape(:n) = shape
      v%offset(:n) = start - 1
      v%size(:n) = count
      call set_widths(v%low, halo)
      v%high = v%low
      call set_widths(v%low, low)
      call set_widths(v%high, high)
      if (all(count > 0)) call check_extents(v%low(:n) + count + v%high(:n))
    end if
  contains
    subroutine set_widths(side, widths)
      integer(int64), intent(inout) :: side(:)
      integer, intent(in), optional :: widths(:)
      if (.not. present(widths)) return
      if (size(widths) == n .and. all(widths >= 0)) then
        side(:n) = widths
      else
        call refuse(v%data, 'its halo '//listed(int(widths, int64))//' needs a width of 0 or more for each axis of '//listed(shape))
      end if
    end subroutine

    subroutine check_extents(needed)
      integer(int64), intent(in) :: needed(:)
      if (data%at%rank >= n) then
        if (all(data%at%extents(v%inner + 1:data%at%rank) == needed)) return
      else if (data%at%rank == 1) then ! It holds all axes, as Fortran 77 would. Reals cannot overflow.
        if (abs(product(real(needed, c_double)) - real(data%at%extents(1), c_double)) < 0.5) return
      end if
      call refuse(v%data, 'its extents are '//listed(data%at%extents(:data%at%rank))//', but count '//listed(count)// &
                  ' and the halo need '//listed(needed))
    end subroutine
  end function

  type(ckpt_var) function rows_var(name, data, follow, optional, float32) result(v)
    character(*), intent(in) :: name
    type(ckpt_data), intent(in) :: data
    character(*), intent(in), optional :: follow
    logical, intent(in), optional :: optional, float32
    v = new_var(rows_kind, name, data, optional, float32=float32)
    v%inner = max(data%at%rank - 1, 0)
    if (data%at%rank == 0) call refuse(v%data, 'rows need an array')
    if (present(follow)) call set_name(v%lead, follow, v%data)
  end function

  subroutine set_owner(rows, owner, caller)
    type(ckpt_var), intent(inout) :: rows
    type(c_funptr), intent(in) :: owner
    procedure(owner_caller) :: caller
    rows%owner = owner
    rows%call_owner => caller
    if (is_wide(rows%data)) call refuse(rows%data, 'logical rows with an owner need the kind c_bool')
  end subroutine

  type(ckpt_var) function keyed_var(name, ids, data, optional, partial, float32) result(v)
    character(*), intent(in) :: name
    type(ckpt_data), intent(in) :: ids, data
    logical, intent(in), optional :: optional, partial, float32
    v = new_var(keyed_kind, name, data, optional, partial, float32)
    v%ids = ids
    v%inner = max(data%at%rank - 1, 0)
    if (ids%element%problem /= '') call refuse(v%data, 'its ids: '//ids%element%problem)
    if (data%at%rank == 0 .or. data%at%extents(v%inner + 1) /= ids%at%extents(1)) &
      call refuse(v%data, 'its extents are '//listed(data%at%extents(:data%at%rank))// &
                  ', but it has '//decimal(ids%at%extents(1))//' ids')
  end function

  type(ckpt_var) function value_var(name, data, local, from, optional) result(v)
    character(*), intent(in) :: name
    type(ckpt_data), intent(in) :: data
    logical, intent(in), optional :: local, optional
    integer, intent(in), optional :: from
    v = new_var(value_kind, name, data, optional)
    v%inner = data%at%rank
    v%local = given(local)
    v%has_from = present(from)
    if (present(from)) v%from = from
  end function

  type(ckpt_var) function fixed_string(name, string, local, from, optional) result(v)
    character(*), intent(in) :: name
    character(*), pointer, intent(in) :: string
    logical, intent(in), optional :: local, optional
    integer, intent(in), optional :: from
    type(memory) :: m
    if (associated(string)) call inspect(string, m)
    v = value_var(name, checked(m, ckpt_type(bytes=m%bytes)), local, from, optional)
    v%kind = string_kind
  end function

  type(ckpt_var) function deferred_string(name, string, local, from, optional) result(v)
    character(*), intent(in) :: name
    type(ckpt_text), pointer, intent(in) :: string
    logical, intent(in), optional :: local, optional
    integer, intent(in), optional :: from
    v = value_var(name, ckpt_data(), local, from, optional)
    v%kind = string_kind
    v%text => string
    if (.not. associated(string)) call refuse(v%data, 'it is not allocated')
  end function

  ! Returns the type of a derived type, given any object of it and a ckpt_field for each of that
  ! object's components. It is local.
  type(ckpt_type) function ckpt_struct(sample, fields) result(struct)
    type(*), target :: sample(..)
    type(ckpt_var), intent(in), target :: fields(:)
    type(c_field) :: c_fields(size(fields))
    type(memory) :: m
    character(:), allocatable :: covered
    integer(int64) :: first, last
    integer :: alignment, i
    call inspect(sample, m)
    alignment = 1
    covered = repeat(' ', m%bytes)
    do i = 1, size(fields)
      associate (data => fields(i)%data)
        first = transfer(data%at%address, 0_c_intptr_t) - transfer(m%address, 0_c_intptr_t) + 1
        last = first + data%at%bytes*product(data%at%extents(:data%at%rank)) - 1
        struct%problem = data%element%problem
        if (is_wide(data)) struct%problem = 'a logical component needs the kind c_bool'
        if (first < 1 .or. last > m%bytes .or. fields(i)%kind /= value_kind) struct%problem = 'it is no ckpt_field of the sample'
        if (struct%problem /= '') then
          struct%problem = 'field "'//from_c(c_loc(fields(i)%name))//'": '//struct%problem
          return
        end if
        covered(first:last) = repeat('x', last - first + 1)
        alignment = max(alignment, 2**min(trailz(data%at%bytes), 3))
        c_fields(i) = c_field(c_loc(fields(i)%name), first - 1, c_type(data, data%at%rank), merge(1, 0, fields(i)%optional))
      end associate
    end do
    struct = ckpt_type(c_struct(int(m%bytes, c_size_t), c_fields, size(fields)), m%bytes)
    ! No padding is this long. A restore would overwrite what lies there, which may be an address.
    if (index(covered, repeat(' ', alignment)) > 0) &
      struct%problem = 'its ckpt_struct leaves out a component; all need a ckpt_field, and none can be a pointer or allocatable'
  end function
end module
