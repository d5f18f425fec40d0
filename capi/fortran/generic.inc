! This is the body of a module that adds one type of data to the generic calls. generic.F90 includes
! it with DATA_TYPE and ELEMENT defined, or with neither for the result of ckpt_typed.
!
! The data is a pointer with intent(in). The compiler then insists on a variable that has the target
! attribute, and passes it without a copy. gfortran would still copy u([3, 1, 2]), which it refuses
! only for a dummy that is asynchronous.
#ifdef DATA_TYPE
#define DATA_ARGUMENT DATA_TYPE, pointer, intent(in), asynchronous :: data(..)
#define ROW_ARGUMENT DATA_TYPE, intent(in) :: row(:)
#else
#define DATA_ARGUMENT type(ckpt_data), intent(in) :: data
#define ROW_ARGUMENT type(c_ptr), intent(in) :: row
#endif
  use ckpt_variables
  implicit none
  private
  public :: ckpt_array, ckpt_rows, ckpt_keyed, ckpt_value, ckpt_field

  ! The caller's box of a global array of the given shape: count cells along each axis, from the
  ! index start on. The data holds the box, and halo cells on both sides, or low before and high after.
  interface ckpt_array
    module procedure array32, array64
  end interface

  ! A list whose length varies by rank and step. The last axis of the data has room for the rows, and
  ! count says how many are in use. A restore sets count, and fails if there is no room.
  interface ckpt_rows
    module procedure rows32, rows64
  end interface

  ! One value for each global id, along the last axis of the data.
  interface ckpt_keyed
    module procedure keyed32, keyed64
  end interface

  ! A scalar or small array that is the same on every rank or, if it is local, each rank's own.
  interface ckpt_value
    module procedure value
  end interface

  ! A component, for ckpt_struct.
  interface ckpt_field
    module procedure field
  end interface

  abstract interface
    integer function row_owner(row)
      import
      ROW_ARGUMENT
    end function
  end interface

contains

  type(ckpt_data) function view(data)
    DATA_ARGUMENT
#ifdef DATA_TYPE
    type(memory) :: m
    if (associated(data)) call inspect(data, m)
    view = checked(m, ELEMENT)
#else
    view = data
#endif
  end function

  type(ckpt_var) function array32(name, data, shape, start, count, halo, low, high, sparse, optional, partial, float32)
    character(*), intent(in) :: name
    DATA_ARGUMENT
    integer(int32), intent(in) :: shape(:), start(:), count(:)
    integer, intent(in), optional :: halo(:), low(:), high(:)
    logical, intent(in), optional :: sparse, optional, partial, float32
    array32 = array_var(name, view(data), int(shape, int64), int(start, int64), int(count, int64), halo, low, high, &
                        sparse, optional, partial, float32)
  end function

  type(ckpt_var) function array64(name, data, shape, start, count, halo, low, high, sparse, optional, partial, float32)
    character(*), intent(in) :: name
    DATA_ARGUMENT
    integer(int64), intent(in) :: shape(:), start(:), count(:)
    integer, intent(in), optional :: halo(:), low(:), high(:)
    logical, intent(in), optional :: sparse, optional, partial, float32
    array64 = array_var(name, view(data), shape, start, count, halo, low, high, sparse, optional, partial, float32)
  end function

  type(ckpt_var) function rows32(name, data, count, owner, follow, optional, float32)
    character(*), intent(in) :: name
    DATA_ARGUMENT
    integer(int32), pointer, intent(in) :: count
    procedure(row_owner), optional :: owner
    character(*), intent(in), optional :: follow
    logical, intent(in), optional :: optional, float32
    rows32 = rows_var(name, view(data), follow, optional, float32)
    rows32%count32 => count
    if (present(owner)) call set_owner(rows32, c_funloc(owner), call_owner)
  end function

  type(ckpt_var) function rows64(name, data, count, owner, follow, optional, float32)
    character(*), intent(in) :: name
    DATA_ARGUMENT
    integer(int64), pointer, intent(in) :: count
    procedure(row_owner), optional :: owner
    character(*), intent(in), optional :: follow
    logical, intent(in), optional :: optional, float32
    rows64 = rows_var(name, view(data), follow, optional, float32)
    rows64%count64 => count
    if (present(owner)) call set_owner(rows64, c_funloc(owner), call_owner)
  end function

  integer function call_owner(address, row, length)
    type(c_funptr), intent(in) :: address
    type(c_ptr), intent(in) :: row
    integer(int64), intent(in) :: length
    procedure(row_owner), pointer :: owner
#ifdef DATA_TYPE
    DATA_TYPE, pointer :: numbers(:)
    call c_f_pointer(row, numbers, [length])
#else
    type(c_ptr) :: numbers
    numbers = merge(row, c_null_ptr, length > 0)
#endif
    call c_f_procpointer(address, owner)
    call_owner = owner(numbers)
  end function

  type(ckpt_var) function keyed32(name, ids, data, optional, partial, float32)
    character(*), intent(in) :: name
    integer(int32), pointer, intent(in), asynchronous :: ids(:)
    DATA_ARGUMENT
    logical, intent(in), optional :: optional, partial, float32
    type(memory) :: m
    if (associated(ids)) call inspect(ids, m)
    keyed32 = keyed_var(name, checked(m, CKPT_INT32), view(data), optional, partial, float32)
  end function

  type(ckpt_var) function keyed64(name, ids, data, optional, partial, float32)
    character(*), intent(in) :: name
    integer(int64), pointer, intent(in), asynchronous :: ids(:)
    DATA_ARGUMENT
    logical, intent(in), optional :: optional, partial, float32
    type(memory) :: m
    if (associated(ids)) call inspect(ids, m)
    keyed64 = keyed_var(name, checked(m, CKPT_INT64), view(data), optional, partial, float32)
  end function

  type(ckpt_var) function value(name, data, local, from, optional)
    character(*), intent(in) :: name
    DATA_ARGUMENT
    logical, intent(in), optional :: local, optional
    integer, intent(in), optional :: from
    value = value_var(name, view(data), local, from, optional)
  end function

  type(ckpt_var) function field(name, data, optional)
    character(*), intent(in) :: name
    DATA_ARGUMENT
    logical, intent(in), optional :: optional
    field = value_var(name, view(data), optional=optional)
  end function

#undef DATA_TYPE
#undef ELEMENT
#undef DATA_ARGUMENT
#undef ROW_ARGUMENT
