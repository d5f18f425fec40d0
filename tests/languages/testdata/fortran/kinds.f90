! kinds save|restore DIR saves arrays of every kind and of many ranks, or restores and checks them.
! A save divides the last axis among the ranks, and a restore the first. fortran_test.go knows the values.
program kinds
  use, intrinsic :: iso_c_binding, only: c_bool, c_double, c_int16_t
  use checks
  implicit none

  type, bind(C) :: inner
    integer(c_int16_t) :: pair(2)
  end type
  type, bind(C) :: cell
    logical(c_bool) :: odd
    real(c_double) :: weight
    type(inner) :: more
  end type

  integer, parameter :: global(3) = [4, 5, 6], low(3) = [1, 0, 2], high(3) = [0, 3, 1], ghost = -1
  integer, allocatable :: want(:, :, :)
  integer(int8), allocatable, target :: i1(:, :, :)
  integer(int16), allocatable, target :: i2(:, :, :)
  integer(int32), allocatable, target :: i4(:, :, :), unsigned(:, :, :), flat(:)
  integer(int64), allocatable, target :: i8(:, :, :)
  real(real32), allocatable, target :: r4(:, :, :), vectors(:, :, :, :, :)
  real(real64), pointer :: r8(:, :, :)
  complex(real32), allocatable, target :: c4(:, :, :)
  complex(real64), allocatable, target :: c8(:, :, :)
  logical, allocatable, target :: l4(:, :, :)
  logical(c_bool), allocatable, target :: l1(:, :, :)
  type(cell), allocatable, target :: cells(:, :, :)
  type(cell), target :: sample
  integer, target :: seven(2, 3, 1, 2, 3, 2, 4), fifteen(2, 1, 1, 1, 1, 1, 3, 1, 1, 1, 1, 1, 1, 1, 2)

  type(ckpt_store) :: store
  type(ckpt_type) :: inner_type, cell_type
  type(ckpt_var), allocatable :: vars(:)
  integer :: first(3), last(3), n(3), axis, step, i, j, k
  logical :: saving

  call start()
  saving = argument(1) == 'save'
  axis = merge(3, 1, saving)
  first = 1
  last = global
  call split(global(axis), first(axis), last(axis))
  n = last - first + 1
  allocate (want(first(1) - low(1):last(1) + high(1), first(2) - low(2):last(2) + high(2), first(3) - low(3):last(3) + high(3)))
  want = ghost
  do concurrent(i=first(1):last(1), j=first(2):last(2), k=first(3):last(3))
    want(i, j, k) = i + 4*(j - 1) + 20*(k - 1)
  end do
  allocate (r8(size(want, 1), -7:size(want, 2) - 8, size(want, 3)), cells(size(want, 1), size(want, 2), size(want, 3)))
  allocate (vectors(3, 2, size(want, 1), size(want, 2), size(want, 3)))
  call fill(merge(want, ghost, saving))
  seven = reshape([(merge(i, 0, saving), i=1, size(seven))], shape(seven))
  fifteen = reshape([(merge(i, 0, saving), i=1, size(fifteen))], shape(fifteen))

  inner_type = ckpt_struct(sample%more, [ckpt_field('pair', sample%more%pair)])
  cell_type = ckpt_struct(sample, [ckpt_field('odd', sample%odd), ckpt_field('weight', sample%weight), &
                                   ckpt_field('more', ckpt_typed(sample%more, c_loc(sample%more), inner_type))])
  vars = [ckpt_array('i1', i1, global, first, n, low=low, high=high), ckpt_array('i2', i2, global, first, n, low=low, high=high), &
          ckpt_array('i4', i4, global, first, n, low=low, high=high), ckpt_array('i8', i8, global, first, n, low=low, high=high), &
          ckpt_array('r4', r4, global, first, n, low=low, high=high), ckpt_array('r8', r8, global, first, n, low=low, high=high), &
          ckpt_array('c4', c4, global, first, n, low=low, high=high), ckpt_array('c8', c8, global, first, n, low=low, high=high), &
          ckpt_array('l4', l4, global, first, n, low=low, high=high), ckpt_array('l1', l1, global, first, n, low=low, high=high), &
          ckpt_array('flat', flat, global, first, n, low=low, high=high), &
          ckpt_array('vectors', vectors, global, first, n, halo=low, high=high), &
          ckpt_array('unsigned', ckpt_typed(unsigned, c_loc(unsigned), CKPT_UINT32), global, first, n, low=low, high=high), &
          ckpt_array('cells', ckpt_typed(cells, c_loc(cells), cell_type), global, first, n, low=low, high=high)]
  if (rank == 0 .or. .not. saving) vars = [vars, ckpt_array('seven', seven, shape(seven), [(1, i=1, 7)], shape(seven)), &
                                           ckpt_array('fifteen', fifteen, shape(fifteen), [(1, i=1, 15)], shape(fifteen))]

  call ckpt_open(MPI_COMM_WORLD, argument(2), store, ierr)
  call ok('open')
  if (saving) then
    call ckpt_save_async(store, 7, vars, ierr)
    call ok('save')
    call fill(0*want)
    call ckpt_flush(store, ierr)
    call ok('flush')
  else
    call ckpt_restore(store, vars, step, ierr)
    call check(ierr == 0 .and. step == 7, 'restore')
    call compare()
  end if
  call ckpt_close(store, ierr)
  call ok('close')
  call MPI_Finalize(ierr)

contains

  subroutine fill(v)
    integer, intent(in) :: v(:, :, :)
    integer :: a, b
    i1 = int(v, int8)
    i2 = int(v, int16)
    i4 = v
    i8 = v
    r4 = real(v, real32)
    r8 = v
    c4 = cmplx(v, -v, real32)
    c8 = cmplx(v, -v, real64)
    l4 = mod(v, 3) /= 0
    l1 = logical(l4, c_bool)
    unsigned = v
    flat = pack(v, .true.)
    cells%odd = l1
    cells%weight = v
    cells%more%pair(1) = i2
    cells%more%pair(2) = -i2
    do concurrent(a=1:3, b=1:2)
      vectors(a, b, :, :, :) = real(100*v + 10*b + a, real32)
    end do
  end subroutine

  ! The ghost cells must be as they were, and the logicals must have the compiler's own bits.
  subroutine compare()
    integer(int8), allocatable :: restored(:)
    allocate (restored, source=all_bytes())
    call fill(want)
    call check(all(restored == all_bytes()), 'the arrays')
    call check(all(pack(seven, .true.) == [(i, i=1, size(seven))]), 'rank 7')
    call check(all(pack(fifteen, .true.) == [(i, i=1, size(fifteen))]), 'rank 15')
  end subroutine

  function all_bytes() result(bytes)
    integer(int8), allocatable :: bytes(:)
    integer(int8), parameter :: b(1) = 0
    bytes = [transfer(i1, b), transfer(i2, b), transfer(i4, b), transfer(i8, b), transfer(r4, b), transfer(r8, b), &
             transfer(c4, b), transfer(c8, b), transfer(l4, b), transfer(l1, b), transfer(unsigned, b), transfer(flat, b), &
             transfer(vectors, b), transfer([cells%odd], b), transfer([cells%weight], b), transfer([cells%more], b)]
  end function
end program
