! This module lets the calls on a store take a step of 32 bits.
module ckpt_steps
  use ckpt_stores
  implicit none
  private
  public :: ckpt_save, ckpt_save_async, ckpt_tick, ckpt_due, ckpt_restore, ckpt_save_begin

  interface ckpt_save
    module procedure save32
  end interface
  interface ckpt_save_async
    module procedure save_async32
  end interface
  interface ckpt_tick
    module procedure tick32
  end interface
  interface ckpt_due
    module procedure due32
  end interface
  interface ckpt_restore
    module procedure restore32
  end interface
  interface ckpt_save_begin
    module procedure save_begin32
  end interface

contains

  subroutine save32(store, step, vars, ierr)
    type(ckpt_store), intent(inout) :: store
    integer(int32), intent(in) :: step
    type(ckpt_var), intent(in) :: vars(:)
    integer, intent(out) :: ierr
    call save64(store, int(step, int64), vars, ierr)
  end subroutine

  subroutine save_async32(store, step, vars, ierr)
    type(ckpt_store), intent(inout) :: store
    integer(int32), intent(in) :: step
    type(ckpt_var), intent(in) :: vars(:)
    integer, intent(out) :: ierr
    call save_async64(store, int(step, int64), vars, ierr)
  end subroutine

  subroutine tick32(store, step, vars, stop, ierr)
    type(ckpt_store), intent(inout) :: store
    integer(int32), intent(in) :: step
    type(ckpt_var), intent(in) :: vars(:)
    integer, intent(out) :: stop, ierr
    call tick64(store, int(step, int64), vars, stop, ierr)
  end subroutine

  subroutine due32(store, step, due, stop, ierr)
    type(ckpt_store), intent(inout) :: store
    integer(int32), intent(in) :: step
    logical, intent(out) :: due
    integer, intent(out) :: stop, ierr
    call due64(store, int(step, int64), due, stop, ierr)
  end subroutine

  subroutine save_begin32(store, step, ierr)
    type(ckpt_store), intent(inout) :: store
    integer(int32), intent(in) :: step
    integer, intent(out) :: ierr
    call save_begin64(store, int(step, int64), ierr)
  end subroutine

  subroutine restore32(store, vars, step, ierr)
    type(ckpt_store), intent(inout) :: store
    type(ckpt_var), intent(in) :: vars(:)
    integer(int32), intent(out) :: step
    integer, intent(out) :: ierr
    integer(int64) :: saved
    call restore64(store, vars, saved, ierr)
    ! Only a call that fails can set the text of the error.
    if (saved > huge(step)) call restore64(store, [invalid_var('step', decimal(saved)//' needs the kind int64')], saved, ierr)
    step = int(saved, int32)
  end subroutine
end module
