! edges DIR runs on two ranks. It makes mistakes, rejects a checkpoint, and ticks for a long time.
program edges
  use checks
  implicit none

  type(ckpt_store) :: store
  integer :: step

  call start()
  call ckpt_save(store, 1, [ckpt_var ::], ierr)
  call failed(CKPT_ERR_USAGE, 'not open')
  call ckpt_open(MPI_COMM_WORLD, argument(1), store, ierr, options=['kep=3'])
  call failed(CKPT_ERR_OTHER, 'no option "kep"')
  call new_store('refusals', '')
  call refusals()
  call lack_of_memory()
  call new_store('misfits', '')
  call misfits()
  call new_store('rejection', '')
  call rejection()
  call new_store('boxes', '')
  call boxes_of_one_array()
  call new_store('import', 'layout=hdf5')
  call empty_box_and_import()
  call new_store('ticks', 'interval=10000')
  call ticks()
  call stop_on_signal()
  call ckpt_close(store, ierr)
  call ok('close')
  call MPI_Finalize(ierr)

contains

  subroutine new_store(name, option)
    character(*), intent(in) :: name, option
    call ckpt_close(store, ierr)
    call ok('close')
    call ckpt_open(MPI_COMM_WORLD, trim(argument(1))//'/'//name, store, ierr, options=[option])
    call ok('open')
  end subroutine

  ! Only the last rank passes the variable, and all must hear what is wrong with it.
  subroutine refused(var, text)
    type(ckpt_var), intent(in) :: var
    character(*), intent(in) :: text
    call ckpt_save(store, 1, pack([var], rank == ranks - 1), ierr)
    call failed(CKPT_ERR_MISMATCH, text)
  end subroutine

  subroutine refusals()
    type :: point
      real(real64) :: x, y
    end type
    type :: segment
      type(point) :: from, to
    end type
    type :: switch
      logical :: on
    end type
    type :: bag
      integer :: n
      real, allocatable :: items(:)
    end type
    real(real64), target :: u(4, 6)
    real(real64), allocatable, target :: absent(:)
    real(real64), pointer :: strided(:, :), part(:)
    real(real128), target :: quad(2)
    complex(real128), target :: quads
    complex(real64), target :: z(3)
    type(point), target :: p(3)
    type(segment), target :: lines(3)
    type(switch), target :: s
    type(bag), target :: b
    integer, target :: n, ids(6)
    type(ckpt_type) :: point_type, astray, wide, incomplete
    type(ckpt_var) :: unbuilt
    n = 7
    strided => u(::2, :)
    part => p%y
    point_type = ckpt_struct(p(1), [ckpt_field('x', p(1)%x), ckpt_field('y', p(1)%y)])
    astray = ckpt_struct(p(1), [ckpt_field('x', p(2)%x)])
    wide = ckpt_struct(s, [ckpt_field('on', s%on)])
    incomplete = ckpt_struct(b, [ckpt_field('n', b%n)])

    call refused(ckpt_array('u', u(2:3, :), [2, 6], [1, 1], [2, 6]), '"u": it is not contiguous')
    call refused(ckpt_array('u', u(:, 6:1:-1), [4, 6], [1, 1], [4, 6]), 'not contiguous')
    call refused(ckpt_array('u', strided, [2, 6], [1, 1], [2, 6]), 'not contiguous')
    call refused(ckpt_value('row', u(1, :)), '"row": it is not contiguous')
    call refused(ckpt_value('component', p%x), '"component": it is not contiguous')
    call refused(ckpt_value('one', p(2:2)%y), '"one": it is not contiguous')
    call refused(ckpt_value('part', part), '"part": it is not contiguous')
    call refused(ckpt_value('real', z%re), '"real": it is not contiguous')
    call refused(ckpt_value('points', ckpt_typed(p(::2), c_loc(p), point_type)), '"points": it is not contiguous')
    call refused(ckpt_value('ends', ckpt_typed(lines%to, c_loc(lines(1)%to), point_type)), '"ends": it is not contiguous')
    call refused(ckpt_keyed('k', ids(::2), z), 'its ids: it is not contiguous')
    call refused(ckpt_value('absent', absent), 'not allocated')
    call refused(ckpt_value('quad', quad), '"quad": a checkpoint has no type for real128')
    call refused(ckpt_value('quads', quads), '"quads": a checkpoint has no type for real128')

    call refused(ckpt_array('u', u, [6, 4], [1, 1], [6, 4]), 'its extents are (4,6), but count (6,4) and the halo need (6,4)')
    call refused(ckpt_array('u', u, [4, 6], [1, 1], [4, 6], halo=[1, 0]), 'need (6,6)')
    call refused(ckpt_array('u', u(:, 1), [2, 3], [1, 1], [2, 3]), 'its extents are (4)')
    call refused(ckpt_array('u', u, [4, 6], [0, 0], [4, 6]), 'start (0,0) and count (4,6) lie outside shape (4,6)')
    call refused(ckpt_array('u', u, [4, 6], [1, 2], [4, 6]), 'start (1,2)')
    call refused(ckpt_array('u', u, [4, 6], [1], [4, 6]), 'one length')
    call refused(ckpt_array('u', u, [4, 6], [1, 1], [2, 4], halo=[1]), 'its halo (1)')
    call refused(ckpt_array('u', u, [4, 7], [1, 1], [4, 6]), 'the last Fortran axis first')
    call refused(ckpt_rows('x', u, n), 'its count is 7, but it has room for 6 rows')
    call refused(ckpt_keyed('k', ids(:4), u), 'it has 4 ids')
    call refused(ckpt_value(repeat('n', 256), n), 'at most 255')
    call refused(unbuilt, 'not built')

    call refused(ckpt_value('p', ckpt_typed(lines, c_loc(lines), point_type)), 'have 32 bytes, but its type has 16')
    call refused(ckpt_value('p', ckpt_typed([p], c_loc(p), point_type)), 'the address is not its c_loc')
    call refused(ckpt_value('p', ckpt_typed(p, c_loc(p), astray)), 'field "x": it is no ckpt_field')
    call refused(ckpt_value('s', ckpt_typed(s, c_loc(s), wide)), 'needs the kind c_bool')
    call refused(ckpt_value('b', ckpt_typed(b, c_loc(b), incomplete)), 'leaves out a component')

    call ckpt_restore(store, [ckpt_value('n', n)], step, ierr)
    call check(ierr == CKPT_ERR_NO_CHECKPOINT .and. step == 0 .and. n == 7, 'an empty store')
  end subroutine

  ! No machine has room for a copy of these arrays, so nothing reads them.
  subroutine lack_of_memory()
    use, intrinsic :: iso_c_binding, only: c_f_pointer, c_loc
    integer, target :: anchor
    logical, pointer :: flags(:)
    integer, pointer :: ids(:)
    call c_f_pointer(c_loc(anchor), flags, [2_int64**58])
    call c_f_pointer(c_loc(anchor), ids, [2_int64**58])
    call refused(ckpt_value('flags', flags), '"flags": there is no memory')
    call refused(ckpt_keyed('k', ids, ids), '"k": there is no memory')
  end subroutine

  subroutine misfits()
    integer, target :: u(4, 2), n
    character(5), target :: word
    integer(int64) :: wide_step
    u = 1
    n = 2
    word = 'hello'
    call ckpt_save(store, 2_int64**40, [ckpt_array('u', u, [4, 4], [1, 1 + 2*rank], [4, 2]), ckpt_rows('rows', u, n), &
                                        ckpt_string('word', word)], ierr)
    call ok('save')
    call ckpt_restore(store, [ckpt_array('u', u, [8, 2], [1 + 4*rank, 1], [4, 2])], wide_step, ierr)
    call failed(CKPT_ERR_MISMATCH, 'shape [2 8] was saved as [4 4]')
    call failed(CKPT_ERR_MISMATCH, 'the last Fortran axis first')
    call ckpt_restore(store, [ckpt_string('word', word(:5 - rank))], wide_step, ierr)
    call failed(CKPT_ERR_MISMATCH, 'the string is too short')
    n = 0
    call ckpt_restore(store, [ckpt_rows('rows', u(:, :2 - rank), n)], wide_step, ierr)
    call failed(CKPT_ERR_MISMATCH, 'gets 2 rows, but has room for 1')
    call ckpt_restore(store, [ckpt_string('word', word)], step, ierr)
    call failed(CKPT_ERR_MISMATCH, '1099511627776 needs the kind int64')
    call ckpt_restore(store, [ckpt_string('word', word)], wide_step, ierr)
    call check(ierr == 0 .and. wide_step == 2_int64**40, 'a wide step')
  end subroutine

  ! What was read from a rejected checkpoint must not stay in optional variables.
  subroutine rejection()
    type(ckpt_checkpoint) :: checkpoint
    type(ckpt_text), target :: text
    character(8), target :: word
    logical, target :: flags(3)
    integer, target :: n
    n = 3
    flags = [.true., .false., .true.]
    word = 'newest'
    text%chars = 'newest'
    call ckpt_save(store, 1, [ckpt_value('n', n)], ierr)
    call ckpt_save(store, 2, [ckpt_rows('flags', flags, n), ckpt_string('word', word), ckpt_string('text', text)], ierr)
    call ok('save')
    n = 2
    flags = [.false., .true., .false.]
    word = 'old'
    text%chars = 'old '
    do
      call ckpt_restore_begin(store, checkpoint, ierr)
      call ok('begin')
      call ckpt_read(store, [ckpt_rows('flags', flags, n, optional=.true.), ckpt_string('word', word, optional=.true.)], ierr)
      call ckpt_read(store, [ckpt_string('text', text, optional=.true.)], ierr)
      call ok('read')
      if (checkpoint%step == 2) call check(n == 3 .and. flags(1) .and. word == 'newest', 'the newest')
      if (checkpoint%step == 2 .and. rank == 0) ierr = CKPT_ERR_SKIP
      call ckpt_restore_end(store, ierr)
      if (ierr /= CKPT_ERR_AGAIN) exit
    end do
    call check(ierr == 0 .and. checkpoint%step == 1, 'falling back')
    call check(n == 2 .and. all(flags(:2) .eqv. [.false., .true.]) .and. word == 'old' .and. text%chars//'.' == 'old .', 'the undo')
  end subroutine

  ! Each box of the array is the other's halo, and the last cell is a hole.
  subroutine boxes_of_one_array()
    logical, target :: mask(5)
    type(ckpt_var) :: vars(2)
    vars = [ckpt_array('mask', mask, [10], [5*rank + 1], [2], high=[3], sparse=.true.), &
            ckpt_array('mask', mask, [10], [5*rank + 3], [2], low=[2], high=[1], sparse=.true.)]
    mask = [.true., .false., .false., .true., .false.]
    call ckpt_save(store, 1, vars, ierr)
    call ok('save')
    mask = .not. mask
    call ckpt_restore(store, vars, step, ierr)
    call check(ierr == 0 .and. all(mask .eqv. [.true., .false., .false., .true., .true.]), 'two boxes')
  end subroutine

  subroutine empty_box_and_import()
    integer, target :: u(3, 2*rank), column(3, 1)
    double precision, target :: row(3)
    character(*), parameter :: packed = '../../shared/hdf5/testdata/imports/packed.nc'
    integer :: i
    u = reshape([(i, i=1, 6)], shape(u))
    call ckpt_save(store, 3, [ckpt_array('u', u, [3, 2], [1, 1], shape(u))], ierr)
    call ok('save')
    call ckpt_import(store, trim(argument(1))//'/import/ckpt-00000001/checkpoint.h5  ', &
                     [ckpt_array('u', column, [3, 2], [1, 1 + rank], [3, 1])], ierr)
    call check(ierr == 0 .and. all(column(:, 1) == [1, 2, 3] + 3*rank), 'import')
    call ckpt_import(store, packed, [ckpt_unpacked(ckpt_record(ckpt_array('temp', row, [3], [1], [3]), 2))], ierr)
    call check(ierr == 0 .and. all(nint(4*row) == [1093, 1142, 2092]), 'import of an unpacked record')
    call ckpt_import(store, packed, [ckpt_record(ckpt_array('temp', row, [3], [1], [3]), 0)], ierr)
    call check(index(ckpt_error(), 'first record') > 0, 'record 0')
  end subroutine

  ! The optimizer must keep the stores to the variables, and the loop must not leak.
  subroutine ticks()
    type(ckpt_text), target :: text
    logical, target :: even(100)
    integer, target :: counter
    integer(int64) :: used(25)
    integer :: reason, i
    logical :: due
    text%chars = 'text'
    used = 0
    do i = 1, 25000
      counter = 3*i
      even = mod(i, 2) == 0
      if (mod(i, 3) > 0) call ckpt_due(store, i, due, reason, ierr)
      call ckpt_tick(store, i, [ckpt_value('counter', counter), ckpt_value('even', even), ckpt_string('text', text)], reason, ierr)
      call check(ierr == 0 .and. reason == 0, 'tick')
      if (mod(i, 1000) == 1) used = [used(2:), allocated_bytes()]
    end do
    call ckpt_wait(store, ierr)
    ! A leak shows in every thousand ticks. MPI's pools and Go's threads grow only now and then.
    call check(minval(used(2:) - used(:24)) < 7000, 'a loop without leaks')
    counter = 0
    even = .false.
    call ckpt_restore(store, [ckpt_value('counter', counter), ckpt_value('even', even)], step, ierr)
    call check(ierr == 0 .and. step == 20000 .and. counter == 60000 .and. all(even), 'the last tick')
  end subroutine

  subroutine stop_on_signal()
    use, intrinsic :: iso_c_binding, only: c_int
    interface
      integer(c_int) function raise(signal) bind(C)
        import
        integer(c_int), value :: signal
      end function
    end interface
    integer(c_int), parameter :: sigterm = 15
    integer, target :: last
    integer :: reason
    if (rank == 1) call check(raise(sigterm) == 0, 'raise')
    last = 25000
    reason = 0
    do while (reason == 0)
      last = last + 1
      call ckpt_tick(store, last + 0_int64, [ckpt_value('last', last)], reason, ierr)
      call ok('tick')
    end do
    call ckpt_restore(store, [ckpt_var ::], step, ierr)
    call check(ierr == 0 .and. reason == CKPT_STOP_SIGNAL .and. step == last, 'stopping')
  end subroutine

  integer(int64) function allocated_bytes()
    use, intrinsic :: iso_c_binding, only: c_size_t
    type, bind(C) :: statistics
      integer(c_size_t) :: before(7), in_use, after(2)
    end type
    interface
      type(statistics) function mallinfo2() bind(C)
        import
      end function
    end interface
    type(statistics) :: s
    s = mallinfo2()
    allocated_bytes = s%in_use
  end function
end program
