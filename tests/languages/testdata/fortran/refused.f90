! The compiler must refuse the lines that say so, and no others.
subroutine refused(argument)
  use, intrinsic :: iso_c_binding, only: c_loc
  use ckpt
  implicit none
  real :: argument(3), plain(3)
  real, target :: u(3)
  real, parameter :: constant = 1
  integer :: plain_count, plain_ids(3)
  integer, target :: count, ids(3)
  character(4) :: plain_word
  type(ckpt_text) :: plain_text
  type(ckpt_type) :: type
  type(ckpt_store) :: store
  type(ckpt_var) :: v

  v = ckpt_array('u', u, [3], [1], [3])
  v = ckpt_rows('u', u, count)
  v = ckpt_array('u', plain, [3], [1], [3]) ! refused
  v = ckpt_array('u', argument, [3], [1], [3]) ! refused
  v = ckpt_array('u', 2*u, [3], [1], [3]) ! refused
  v = ckpt_array('u', (u), [3], [1], [3]) ! refused
  v = ckpt_array('u', u([3, 1, 2]), [3], [1], [3]) ! refused
  v = ckpt_value('u', constant) ! refused
  v = ckpt_value('u', ckpt_typed(plain, c_loc(plain), type)) ! refused
  v = ckpt_rows('u', u, plain_count) ! refused
  v = ckpt_rows('u', u, 3) ! refused
  v = ckpt_keyed('u', plain_ids, u) ! refused
  v = ckpt_keyed('u', ids([3, 1, 2]), u) ! refused
  v = ckpt_string('u', plain_word) ! refused
  v = ckpt_string('u', 'word') ! refused
  v = ckpt_string('u', plain_text) ! refused
  call ckpt_save(store, 1, [v]) ! refused
end subroutine
