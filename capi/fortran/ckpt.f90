! ckpt saves and restores the state of an MPI program, on any number of ranks. This is the module
! that programs use, and docs/fortran.md is its manual.
module ckpt
  use ckpt_for_int8
  use ckpt_for_int16
  use ckpt_for_int32
  use ckpt_for_int64
  use ckpt_for_float
  use ckpt_for_double
  use ckpt_for_quad
  use ckpt_for_complex_float
  use ckpt_for_complex_double
  use ckpt_for_complex_quad
  use ckpt_for_bool
  use ckpt_for_logical
  use ckpt_for_typed
  use ckpt_descriptions
  use ckpt_stores
  use ckpt_steps
  implicit none
  private

  public :: ckpt_error, ckpt_errno, CKPT_OK, CKPT_ERR_NO_CHECKPOINT, CKPT_ERR_CORRUPT, CKPT_ERR_MISMATCH, CKPT_ERR_VERSION
  public :: CKPT_ERR_LOCKED, CKPT_ERR_EXISTS, CKPT_ERR_SKIP, CKPT_ERR_AGAIN, CKPT_ERR_CANCELLED, CKPT_ERR_NOT_FOUND
  public :: CKPT_ERR_SYSTEM, CKPT_ERR_RANK_FAILED, CKPT_ERR_USAGE, CKPT_ERR_OTHER

  public :: ckpt_type, ckpt_struct, ckpt_field, ckpt_typed, CKPT_UINT8, CKPT_UINT16, CKPT_UINT32, CKPT_UINT64
  public :: ckpt_var, ckpt_array, ckpt_rows, ckpt_keyed, ckpt_value, ckpt_string, ckpt_text, ckpt_describe
  public :: ckpt_tolerance, ckpt_relative_tolerance

  public :: ckpt_store, ckpt_open, ckpt_close, ckpt_save, ckpt_save_async, ckpt_wait, ckpt_flush, ckpt_restore, ckpt_import
  public :: ckpt_unpacked, ckpt_record
  public :: ckpt_tick, ckpt_due, CKPT_STOP_DEADLINE, CKPT_STOP_SIGNAL, CKPT_STOP_HALT

  public :: ckpt_checkpoint, ckpt_attribute, ckpt_attr, ckpt_info, ckpt_restore_begin, ckpt_inquire, ckpt_inquire_at
  public :: ckpt_read, ckpt_count_rows, ckpt_read_ids, ckpt_restore_end

  public :: ckpt_save_begin, ckpt_path, ckpt_save_end, ckpt_read_files, ckpt_file, ckpt_file_at
end module
