module owners
  use, intrinsic :: iso_c_binding, only: c_double, c_f_pointer, c_int64_t, c_ptr
  use checks
  implicit none

  type, bind(C) :: atom
    integer(c_int64_t) :: id
    real(c_double) :: charge
  end type

contains

  integer function by_height(x)
    real(real64), intent(in) :: x(:)
    by_height = mod(nint(x(size(x))), ranks)
  end function

  integer function by_id(row)
    type(c_ptr), intent(in) :: row
    type(atom), pointer :: a
    call c_f_pointer(row, a)
    by_id = mod(int(a%id), ranks)
  end function
end module

! lists save|restore DIR saves rows, keyed data, values, strings and files on two ranks, or restores
! and checks them on three.
program lists
  use owners
  implicit none

  integer, parameter :: total = 20
  type(ckpt_store) :: store
  type(ckpt_type) :: atom_type
  type(atom), target :: atoms(total)
  real(real64), allocatable, target :: x(:, :)
  logical, allocatable, target :: marked(:)
  integer, allocatable, target :: ids(:)
  real(real64), allocatable, target :: flow(:, :)
  real(real64), target :: rough(total), coarse(total)
  integer, target :: n = 0, seed(2), matrix(3, 2)
  integer(int64), target :: atom_count = 0
  character(12), target :: word
  type(ckpt_text), target :: exact, empty, own
  character(:), allocatable :: path
  integer :: unit, i

  call start()
  call ckpt_open(MPI_COMM_WORLD, argument(2), store, ierr, options=[character(20) :: 'version=3', '', 'attr.mesh=fine one'])
  call ok('open')
  if (argument(1) == 'save') then
    call save()
  else
    call restore()
  end if
  call ckpt_close(store, ierr)
  call ok('close')
  call MPI_Finalize(ierr)

contains

  function state()
    type(ckpt_var), allocatable :: state(:)
    atom_type = ckpt_struct(atoms(1), [ckpt_field('id', atoms(1)%id), ckpt_field('charge', atoms(1)%charge)])
    state = [ckpt_rows('x', x, n, owner=by_height), ckpt_rows('marked', marked, n, follow='x  '), &
             ckpt_rows('atoms', ckpt_typed(atoms, c_loc(atoms), atom_type), atom_count, owner=by_id), &
             ckpt_keyed('flow', ids, flow, partial=.true., float32=.true.), ckpt_value('matrix   ', matrix), &
             ckpt_tolerance(ckpt_rows('absolute', rough, n, follow='x'), 0.25), &
             ckpt_relative_tolerance(ckpt_rows('relative', coarse, n, follow='x'), 0.125_real64), &
             ckpt_string('word', word), ckpt_string('exact', exact), ckpt_string('empty', empty), &
             ckpt_value('seed', seed, local=.true., from=mod(rank + 1, 2)), &
             ckpt_string('own', own, local=.true., from=mod(rank + 1, 2))]
  end function

  subroutine save()
    integer :: first, last
    call split(total, first, last)
    ids = [(i, i=first, last)]
    n = size(ids)
    atom_count = n
    allocate (x(3, total), marked(total + 5))
    x(:, :n) = positions(ids)
    marked = .true.
    marked(:n) = mod(ids, 2) == 0
    atoms(:n) = [(atom(i, 0.1_real64*i), i=first, last)]
    flow = x(2:, :n)
    rough(:n) = ids + 0.125_real64
    coarse(:n) = min(ids, 17) + 0.25_real64 ! whose range is 16
    matrix = reshape([1, 2, 3, 4, 5, 6], [3, 2])
    seed = [rank, 42]
    word = ' two words'
    exact%chars = 'a'//achar(0)//'b  '
    own%chars = repeat('r', 3 + rank)

    call ckpt_save_begin(store, 5, ierr)
    if (ierr == 0) call ckpt_path(store, 'sub/rank.txt  ', path, ierr)
    if (ierr == 0) open (newunit=unit, file=path, status='new', iostat=ierr)
    if (ierr == 0) write (unit, *, iostat=ierr) 100 + rank
    if (ierr == 0) close (unit, iostat=ierr)
    call ckpt_save_end(store, state(), ierr)
    call ok('save')
  end subroutine

  subroutine restore()
    type(ckpt_checkpoint) :: checkpoint
    type(ckpt_info) :: info
    integer, allocatable :: mine(:)
    call ckpt_restore_begin(store, checkpoint, ierr)
    call ok('begin')
    call check(all([checkpoint%step, checkpoint%version] == [5, 3]) .and. checkpoint%ranks == 2, 'the checkpoint')
    call check(ckpt_attr(checkpoint, 'mesh') == 'fine one' .and. len(ckpt_attr(checkpoint, 'none')) == 0, 'the attributes')
    call ckpt_inquire_at(store, checkpoint%vars, info, ierr)
    call check(ierr == 0 .and. info%name == 'x' .and. info%kind == 'rows' .and. all(info%shape == [total]), 'inquire')

    allocate (x(3, 0))
    call ckpt_count_rows(store, ckpt_rows('x', x, n, owner=by_height), ierr)
    mine = pack([(i, i=1, total)], mod([(i, i=1, total)], ranks) == rank)
    call check(ierr == 0 .and. n == size(mine), 'counting')
    deallocate (x)
    allocate (x(3, n), marked(n), flow(2, 3))
    n = 0
    ids = [total - rank, 1, 1]
    word = repeat('?', len(word))
    exact%chars = 'something longer'
    call ckpt_read(store, state(), ierr)
    if (ierr == 0) call ckpt_read_files(store, ierr, old_ranks=[1])
    call ckpt_restore_end(store, ierr)
    call ok('restore')

    call check(n == size(mine) .and. all(same(x, positions(mine))) .and. all(marked .eqv. mod(mine, 2) == 0), 'the rows')
    call check(atom_count == n .and. all(atoms(:n)%id == mine) .and. all(same(atoms(:n)%charge, 0.1_real64*mine)), 'the atoms')
    call check(all(same(flow(1, :), -0.5_real64*ids)) .and. all(same(flow(2, :), 1.0_real64*ids)), 'the keyed data')
    call check(all(same(rough(:n), 1.0_real64*mine)), 'the tolerance')
    call check(all(same(coarse(:n), 4.0_real64*nint((min(mine, 17) + 0.25)/4))), 'the relative tolerance')
    call check(all(pack(matrix, .true.) == [1, 2, 3, 4, 5, 6]) .and. all(seed == [mod(rank + 1, 2), 42]), 'the values')
    call check(word == ' two words' .and. exact%chars//'.' == 'a'//achar(0)//'b  .' .and. allocated(empty%chars), 'the strings')
    call check(len(empty%chars) == 0 .and. own%chars//'.' == repeat('r', 3 + seed(1))//'.', 'the lengths')
    call ckpt_path(store, 'sub/rank.txt', path, ierr)
    call ok('path')
    open (newunit=unit, file=path, action='read')
    read (unit, *) i
    call check(i == 101, 'the file')
  end subroutine

  function positions(of)
    integer, intent(in) :: of(:)
    real(real64) :: positions(3, size(of))
    positions = spread([0.1_real64, -0.5_real64, 1.0_real64], 2, size(of))*spread(of, 1, 3)
  end function
end program
