! This module declares the functions of libckpt, with c_ in place of ckpt_.
module ckpt_c
  use, intrinsic :: iso_c_binding
  implicit none

  enum, bind(C)
    enumerator :: CKPT_OK = 0, CKPT_ERR_NO_CHECKPOINT, CKPT_ERR_CORRUPT, CKPT_ERR_MISMATCH, CKPT_ERR_VERSION
    enumerator :: CKPT_ERR_LOCKED, CKPT_ERR_EXISTS, CKPT_ERR_SKIP, CKPT_ERR_AGAIN, CKPT_ERR_CANCELLED
    enumerator :: CKPT_ERR_NOT_FOUND, CKPT_ERR_SYSTEM, CKPT_ERR_RANK_FAILED, CKPT_ERR_USAGE, CKPT_ERR_OTHER
    enumerator :: CKPT_STOP_DEADLINE = 1, CKPT_STOP_SIGNAL, CKPT_STOP_HALT
  end enum

  integer, parameter :: max_axes = 16

  ! Where a Fortran object lies, as inspect.c reports it.
  type, bind(C) :: memory
    type(c_ptr) :: address = c_null_ptr
    integer(c_int64_t) :: bytes = 0, extents(15) = 0 ! of one element; along each axis
    integer(c_int) :: rank = 0
    logical(c_bool) :: contiguous = .true.
  end type

  type, bind(C) :: c_var
    integer(c_int64_t) :: opaque(112)
  end type

  type, bind(C) :: c_field
    type(c_ptr) :: name
    integer(c_size_t) :: offset
    integer(c_int32_t) :: type
    integer(c_int) :: optional
  end type

  type, bind(C) :: c_checkpoint
    integer(c_int64_t) :: step, version
    real(c_double) :: time
    integer(c_int) :: ranks, vars
    type(c_ptr) :: attrs
    integer(c_int64_t) :: reserved(8)
  end type

  type, bind(C) :: c_info
    type(c_ptr) :: name, kind, form
    integer(c_int32_t) :: type
    integer(c_int) :: axes
    integer(c_int64_t) :: shape(max_axes), reserved(16)
  end type

  type, bind(C) :: c_file
    type(c_ptr) :: name, path
    integer(c_int) :: old_rank
    integer(c_int64_t) :: reserved(4)
  end type

  ! An argument that C keeps beyond the call is a c_ptr, so that it cannot be a temporary. Equal
  ! signatures are spelled out, because gfortran loses value in procedure(signature), bind(C).
  interface
    subroutine inspect(data, m) bind(C, name='ckpt_inspect')
      import
      type(*), target :: data(..)
      type(memory), intent(out) :: m
    end subroutine
    pure integer(c_size_t) function c_strlen(text) bind(C, name='strlen')
      import
      type(c_ptr), value :: text
    end function
    subroutine c_free(block) bind(C, name='free')
      import
      type(c_ptr), value :: block
    end subroutine
    type(c_ptr) function c_error() bind(C, name='ckpt_error')
      import
    end function
    integer(c_int) function ckpt_errno() bind(C)
      import
    end function

    integer(c_int32_t) function c_vector(element, length) bind(C, name='ckpt_vector')
      import
      integer(c_int32_t), value :: element
      integer(c_int64_t), value :: length
    end function
    integer(c_int32_t) function c_struct(size, fields, count) bind(C, name='ckpt_struct')
      import
      integer(c_size_t), value :: size
      type(c_field), intent(in) :: fields(*)
      integer(c_int), value :: count
    end function
    type(c_ptr) function c_type_json(type) bind(C, name='ckpt_type_json')
      import
      integer(c_int32_t), value :: type
    end function

    type(c_var) function c_array(name, type, data, axes, shape, offset, size) bind(C, name='ckpt_array')
      import
      type(c_ptr), value :: name, data
      integer(c_int32_t), value :: type
      integer(c_int), value :: axes
      integer(c_int64_t), intent(in) :: shape(*), offset(*), size(*)
    end function
    type(c_var) function c_rows(name, type, rows, count) bind(C, name='ckpt_rows')
      import
      type(c_ptr), value :: name, rows, count
      integer(c_int32_t), value :: type
    end function
    type(c_var) function c_rows_in(name, type, rows, capacity, count) bind(C, name='ckpt_rows_in')
      import
      type(c_ptr), value :: name, rows, count
      integer(c_int32_t), value :: type
      integer(c_int64_t), value :: capacity
    end function
    type(c_var) function c_keyed(name, type, ids, data, count) bind(C, name='ckpt_keyed')
      import
      type(c_ptr), value :: name, ids, data
      integer(c_int32_t), value :: type
      integer(c_int64_t), value :: count
    end function
    type(c_var) function c_value(name, type, value) bind(C, name='ckpt_value')
      import
      type(c_ptr), value :: name, value
      integer(c_int32_t), value :: type
    end function
    type(c_var) function c_text(name, text, length) bind(C, name='ckpt_text')
      import
      type(c_ptr), value :: name, text, length
    end function
    type(c_var) function c_invalid(name, why) bind(C, name='ckpt_private_invalid')
      import
      type(c_ptr), value :: name, why
    end function
    type(c_var) function c_halo(array, low, high) bind(C, name='ckpt_halo')
      import
      type(c_var), value :: array
      integer(c_int64_t), intent(in) :: low(*), high(*)
    end function
    type(c_var) function c_sparse(var) bind(C, name='ckpt_sparse')
      import
      type(c_var), value :: var
    end function
    type(c_var) function c_local(var) bind(C, name='ckpt_local')
      import
      type(c_var), value :: var
    end function
    type(c_var) function c_optional(var) bind(C, name='ckpt_optional')
      import
      type(c_var), value :: var
    end function
    type(c_var) function c_partial(var) bind(C, name='ckpt_partial')
      import
      type(c_var), value :: var
    end function
    type(c_var) function c_float32(var) bind(C, name='ckpt_float32')
      import
      type(c_var), value :: var
    end function
    type(c_var) function c_tolerance(var, bound) bind(C, name='ckpt_tolerance')
      import
      type(c_var), value :: var
      real(c_double), value :: bound
    end function
    type(c_var) function c_relative_tolerance(var, share) bind(C, name='ckpt_relative_tolerance')
      import
      type(c_var), value :: var
      real(c_double), value :: share
    end function
    type(c_var) function c_unpacked(var) bind(C, name='ckpt_unpacked')
      import
      type(c_var), value :: var
    end function
    type(c_var) function c_record(var, index) bind(C, name='ckpt_record')
      import
      type(c_var), value :: var
      integer(c_int64_t), value :: index
    end function
    type(c_var) function c_owner(rows, callback, context) bind(C, name='ckpt_owner')
      import
      type(c_var), value :: rows
      type(c_funptr), value :: callback
      type(c_ptr), value :: context
    end function
    type(c_var) function c_allocator(rows, callback, context) bind(C, name='ckpt_allocator')
      import
      type(c_var), value :: rows
      type(c_funptr), value :: callback
      type(c_ptr), value :: context
    end function
    type(c_var) function c_follow(rows, lead) bind(C, name='ckpt_follow')
      import
      type(c_var), value :: rows
      type(c_ptr), value :: lead
    end function
    type(c_var) function c_axes(var, names) bind(C, name='ckpt_axes')
      import
      type(c_var), value :: var
      type(c_ptr), value :: names
    end function
    type(c_var) function c_grid(array, origin, spacing) bind(C, name='ckpt_grid')
      import
      type(c_var), value :: array
      type(c_ptr), value :: origin, spacing
    end function
    type(c_var) function c_attrs(var, attrs) bind(C, name='ckpt_attrs')
      import
      type(c_var), value :: var
      type(c_ptr), value :: attrs
    end function
    type(c_var) function c_from(local, old_rank) bind(C, name='ckpt_from')
      import
      type(c_var), value :: local
      integer(c_int), value :: old_rank
    end function

    integer(c_int) function c_open(comm, dir, options, store) bind(C, name='ckpt_open_handle')
      import
      integer(c_int32_t), value :: comm
      character(kind=c_char), intent(in) :: dir(*)
      type(c_ptr), intent(in) :: options(*)
      type(c_ptr), intent(out) :: store
    end function
    integer(c_int) function c_close(store) bind(C, name='ckpt_close')
      import
      type(c_ptr), value :: store
    end function
    integer(c_int) function c_wait(store) bind(C, name='ckpt_wait')
      import
      type(c_ptr), value :: store
    end function
    integer(c_int) function c_flush(store) bind(C, name='ckpt_flush')
      import
      type(c_ptr), value :: store
    end function
    integer(c_int) function c_save(store, step, vars, count) bind(C, name='ckpt_save')
      import
      type(c_ptr), value :: store, vars
      integer(c_int64_t), value :: step
      integer(c_int), value :: count
    end function
    integer(c_int) function c_save_async(store, step, vars, count) bind(C, name='ckpt_save_async')
      import
      type(c_ptr), value :: store, vars
      integer(c_int64_t), value :: step
      integer(c_int), value :: count
    end function
    integer(c_int) function c_tick(store, step, vars, count, stop) bind(C, name='ckpt_tick')
      import
      type(c_ptr), value :: store, vars
      integer(c_int64_t), value :: step
      integer(c_int), value :: count
      integer(c_int), intent(out) :: stop
    end function
    integer(c_int) function c_due(store, step, due, stop) bind(C, name='ckpt_due')
      import
      type(c_ptr), value :: store
      integer(c_int64_t), value :: step
      integer(c_int), intent(out) :: due, stop
    end function
    integer(c_int) function c_restore(store, vars, count, step) bind(C, name='ckpt_restore')
      import
      type(c_ptr), value :: store, vars
      integer(c_int), value :: count
      integer(c_int64_t), intent(inout) :: step
    end function
    integer(c_int) function c_import(store, path, vars, count) bind(C, name='ckpt_import')
      import
      type(c_ptr), value :: store, vars
      character(kind=c_char), intent(in) :: path(*)
      integer(c_int), value :: count
    end function

    integer(c_int) function c_restore_begin(store, checkpoint) bind(C, name='ckpt_restore_begin')
      import
      type(c_ptr), value :: store
      type(c_checkpoint), intent(out) :: checkpoint
    end function
    integer(c_int) function c_inquire(store, name, info) bind(C, name='ckpt_inquire')
      import
      type(c_ptr), value :: store
      character(kind=c_char), intent(in) :: name(*)
      type(c_info), intent(out) :: info
    end function
    integer(c_int) function c_inquire_at(store, index, info) bind(C, name='ckpt_inquire_at')
      import
      type(c_ptr), value :: store
      integer(c_int), value :: index
      type(c_info), intent(out) :: info
    end function
    integer(c_int) function c_read(store, vars, count) bind(C, name='ckpt_read')
      import
      type(c_ptr), value :: store, vars
      integer(c_int), value :: count
    end function
    integer(c_int) function c_read_ids(store, name, ids, count) bind(C, name='ckpt_read_ids')
      import
      type(c_ptr), value :: store
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), intent(out) :: ids
      integer(c_int64_t), intent(out) :: count
    end function
    integer(c_int) function c_restore_end(store, status) bind(C, name='ckpt_restore_end')
      import
      type(c_ptr), value :: store
      integer(c_int), value :: status
    end function

    integer(c_int) function c_save_begin(store, step) bind(C, name='ckpt_save_begin')
      import
      type(c_ptr), value :: store
      integer(c_int64_t), value :: step
    end function
    integer(c_int) function c_path(store, name, path) bind(C, name='ckpt_path')
      import
      type(c_ptr), value :: store
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), intent(out) :: path
    end function
    integer(c_int) function c_save_end(store, status, vars, count) bind(C, name='ckpt_save_end')
      import
      type(c_ptr), value :: store, vars
      integer(c_int), value :: status, count
    end function
    integer(c_int) function c_read_files(store, old_ranks, count) bind(C, name='ckpt_read_files')
      import
      type(c_ptr), value :: store, old_ranks
      integer(c_int), value :: count
    end function
    integer(c_int) function c_file_at(store, index, file) bind(C, name='ckpt_file_at')
      import
      type(c_ptr), value :: store
      integer(c_int), value :: index
      type(c_file), intent(out) :: file
    end function
  end interface

contains

  ! Returns a string for C, without the blanks that pad it.
  pure function to_c(string)
    character(*), intent(in) :: string
    character(len_trim(string) + 1) :: to_c
    to_c = trim(string)//c_null_char
  end function

  ! Returns a copy of a C string. The length is not deferred, because gfortran would keep it in
  ! static memory, which threads share.
  function from_c(text) result(string)
    type(c_ptr), intent(in) :: text
    character(c_strlen(text)) :: string
    character(len(string)), pointer :: chars
    call c_f_pointer(text, chars)
    string = chars
  end function
end module
