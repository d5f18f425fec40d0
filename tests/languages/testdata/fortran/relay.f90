! This is the relay of relay_test.go in Fortran.
program relay
  use, intrinsic :: iso_c_binding, only: c_float, c_int8_t, c_int64_t
  use checks
  implicit none

  type, bind(C) :: particle ! Its fields are in another order than Go's.
    real(c_float) :: pos(3)
    integer(c_int8_t) :: flag
    integer(c_int64_t) :: id
  end type

  real(real64), allocatable, target :: u(:, :, :), x(:, :)
  integer(int16), allocatable, target :: mask(:, :)
  complex(real32), allocatable, target :: z(:)
  type(particle), target :: p(100)
  integer(int64), allocatable, target :: ids(:)
  real(real32), allocatable, target :: heat(:)
  real(real64), target :: time, origin(3)
  integer, target :: count, x_count = 0, p_count = 0
  logical, target :: fine
  type(ckpt_text), target :: title

  type(ckpt_store) :: from, to
  type(ckpt_checkpoint) :: checkpoint
  type(ckpt_type) :: particle_type
  type(ckpt_var), allocatable :: vars(:)
  type(ckpt_file) :: file
  integer(int64), allocatable :: shape(:), first(:), n(:)
  character(:), allocatable :: path
  integer :: i

  call start()
  call ckpt_open(MPI_COMM_WORLD, argument(1), from, ierr, options=['read_only=true'])
  call ok('open')
  call ckpt_open(MPI_COMM_WORLD, argument(2), to, ierr)
  call ok('open')
  call ckpt_restore_begin(from, checkpoint, ierr)
  call ok('begin')

  call slab('u', 'float64')
  allocate (u(0:n(1) + 1, -1:n(2) + 2, n(3)))
  vars = [ckpt_array('u', u, shape, first, n, halo=[1, 2, 0])]
  call slab('mask', 'int16')
  allocate (mask(n(1), n(2) + 3))
  vars = [vars, ckpt_array('mask', mask, shape, first, n, high=[0, 3])]
  call slab('z', 'complex64')
  allocate (z(n(1)))
  vars = [vars, ckpt_array('z', z, shape, first, n)]

  allocate (x(3, 0))
  call ckpt_count_rows(from, ckpt_rows('x', x, x_count), ierr)
  call ok('counting')
  deallocate (x)
  call ckpt_read_ids(from, 'heat', ids, ierr)
  call ok('reading the ids')
  allocate (x(3, x_count), heat(size(ids)))
  particle_type = ckpt_struct(p(1), [ckpt_field('id', p(1)%id), ckpt_field('pos', p(1)%pos), ckpt_field('flag', p(1)%flag)])
  vars = [vars, ckpt_rows('x', x, x_count), ckpt_rows('p', ckpt_typed(p, c_loc(p), particle_type), p_count), &
          ckpt_keyed('heat', ids, heat), ckpt_value('time', time), ckpt_value('count', count), ckpt_value('ok', fine), &
          ckpt_value('origin', origin), ckpt_string('title', title)]
  call ckpt_read(from, vars, ierr)
  if (ierr == 0) call ckpt_read_files(from, ierr)
  call ckpt_restore_end(from, ierr)
  call ok('the restore')

  call ckpt_save_begin(to, checkpoint%step + 1, ierr)
  call ok('begin')
  do i = 1, huge(i) - 1
    call ckpt_file_at(from, i, file, ierr)
    if (ierr == CKPT_ERR_NOT_FOUND) exit
    call ckpt_path(to, file%name, path, ierr)
    call ok('path')
    call copy_file(file%path, path)
  end do
  ierr = 0
  call ckpt_save_end(to, vars, ierr)
  if (ierr == 0) call ckpt_close(to, ierr)
  if (ierr == 0) call ckpt_close(from, ierr)
  call ok('the save')
  call MPI_Finalize(ierr)

contains

  ! Sets the shape of an array, and the caller's box, which is a part of the first axis.
  subroutine slab(name, type)
    character(*), intent(in) :: name, type
    type(ckpt_info) :: info
    integer :: low, high
    call ckpt_inquire(from, name, info, ierr)
    call ok('inquire')
    call check(info%kind == 'array' .and. info%type == type, 'the type of '//name)
    shape = info%shape
    call split(int(shape(1)), low, high)
    first = [int(low, int64), spread(1_int64, 1, size(shape) - 1)]
    n = [int(high - low + 1, int64), shape(2:)]
  end subroutine

  subroutine copy_file(source, destination)
    character(*), intent(in) :: source, destination
    integer(int8), allocatable :: bytes(:)
    integer :: unit, length
    open (newunit=unit, file=source, access='stream', action='read')
    inquire (unit, size=length)
    allocate (bytes(length))
    read (unit) bytes
    close (unit)
    open (newunit=unit, file=destination, access='stream', status='new')
    write (unit) bytes
    close (unit)
  end subroutine
end program
