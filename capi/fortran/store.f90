! This module has the calls on a store. ckpt.h says in full what each does.
!
! Each sets ierr to 0 or a CKPT_ERR_ code. A collective call is one that all ranks of the store make
! in the same order, and sets the same code on all of them. A local call involves no other rank.
module ckpt_stores
  use mpi_f08, only: MPI_Comm
  use ckpt_variables
  use ckpt_bindings
  implicit none

  type :: ckpt_store
    private
    type(c_ptr) :: handle = c_null_ptr
    type(bound), pointer :: reads => null() ! of the offered checkpoint, which C may yet undo
    logical :: may_skip_tick = .false.
  end type

  type :: ckpt_attribute
    character(:), allocatable :: name, value
  end type

  type :: ckpt_checkpoint
    integer(int64) :: step = 0, version = 0
    real(c_double) :: time = 0     ! of the save, in Unix seconds
    integer :: ranks = 0, vars = 0 ! how many saved; how many it holds
    type(ckpt_attribute), allocatable :: attrs(:)
  end type

  type :: ckpt_info
    character(:), allocatable :: name, kind, form
    character(:), allocatable :: type       ! such as float64, or the JSON of a vector or struct
    integer(int64), allocatable :: shape(:) ! For all but an array, it counts the elements of all ranks.
  end type

  type :: ckpt_file
    character(:), allocatable :: name, path
    integer :: old_rank = 0
  end type

  ! Opens the store in dir, and creates it if needed. It is collective over comm. Each option is
  ! "name=value" or blank.
  interface ckpt_open
    module procedure open_handle, open_f08
  end interface

  ! Writes a checkpoint, and returns once it would survive a power cut. It is collective.
  interface ckpt_save
    module procedure save64
  end interface

  ! Like ckpt_save, but returns once the caller may change its data.
  interface ckpt_save_async
    module procedure save_async64
  end interface

  ! Saves in the background if that is due. If the program is to end, it saves durably and sets stop
  ! to a CKPT_STOP_ reason, and otherwise to 0. It is collective.
  interface ckpt_tick
    module procedure tick64
  end interface

  ! Does the work of ckpt_tick short of saving. It is collective.
  interface ckpt_due
    module procedure due64
  end interface

  ! Loads the newest good checkpoint, and sets step. It is collective.
  interface ckpt_restore
    module procedure restore64
  end interface

  ! Gives each rank an empty directory for its files, until ckpt_save_end. It is collective.
  interface ckpt_save_begin
    module procedure save_begin64
  end interface

contains

  ! Returns the text of the calling thread's last error. It is local.
  function ckpt_error() result(text)
    character(:), allocatable :: text
    text = from_c(c_error())
    if (index(text, 'shape [') + index(text, 'cells [') + index(text, 'overlap in [') + index(text, ' array ') > 0) &
      text = text//' (lists in [] have the last Fortran axis first, and indexes from 0)'
    if (index(text, 'its allocator has no room') > 0) text = text//' (the string is too short for what was saved)'
  end function

  subroutine open_f08(comm, dir, store, ierr, options)
    type(MPI_Comm), intent(in) :: comm
    character(*), intent(in) :: dir
    type(ckpt_store), intent(out) :: store
    integer, intent(out) :: ierr
    character(*), intent(in), optional :: options(:)
    call open_handle(comm%MPI_VAL, dir, store, ierr, options)
  end subroutine

  subroutine open_handle(comm, dir, store, ierr, options)
    integer, intent(in) :: comm
    character(*), intent(in) :: dir
    type(ckpt_store), intent(out) :: store
    integer, intent(out) :: ierr
    character(*), intent(in), optional :: options(:)
    if (present(options)) then
      call open_with(pack(options, options /= ''))
    else
      call open_with([character ::])
    end if
  contains
    subroutine open_with(items)
      character(*), intent(in) :: items(:)
      character(len(items) + 1), target :: texts(size(items))
      type(c_ptr) :: list(size(items) + 1)
      integer :: i
      list = c_null_ptr
      do i = 1, size(items)
        texts(i) = to_c(items(i))
        list(i) = c_loc(texts(i))
      end do
      ierr = c_open(comm, to_c(dir), list, store%handle)
    end subroutine
  end subroutine

  ! Finishes background work and releases the store. It is collective, and precedes MPI_Finalize.
  subroutine ckpt_close(store, ierr)
    type(ckpt_store), intent(inout) :: store
    integer, intent(out) :: ierr
    ierr = c_close(store%handle)
    if (ierr /= CKPT_ERR_USAGE) call release(store%reads)
  end subroutine

  ! Finishes a background save, and reports its error. It is collective.
  subroutine ckpt_wait(store, ierr)
    type(ckpt_store), intent(inout) :: store
    integer, intent(out) :: ierr
    ierr = c_wait(store%handle)
  end subroutine

  ! Like ckpt_wait, and then brings the newest checkpoint from a local tier to dir. It is collective.
  subroutine ckpt_flush(store, ierr)
    type(ckpt_store), intent(inout) :: store
    integer, intent(out) :: ierr
    ierr = c_flush(store%handle)
  end subroutine

  subroutine save64(store, step, vars, ierr)
    type(ckpt_store), intent(inout) :: store
    integer(int64), intent(in) :: step
    type(ckpt_var), intent(in) :: vars(:)
    integer, intent(out) :: ierr
    type(bound), pointer :: b
    b => bind_vars(vars, reading=.false.)
    ierr = c_save(store%handle, step, b%list, b%count)
    call release(b)
  end subroutine

  subroutine save_async64(store, step, vars, ierr)
    type(ckpt_store), intent(inout) :: store
    integer(int64), intent(in) :: step
    type(ckpt_var), intent(in) :: vars(:)
    integer, intent(out) :: ierr
    type(bound), pointer :: b
    b => bind_vars(vars, reading=.false.)
    ierr = c_save_async(store%handle, step, b%list, b%count)
    call release(b)
  end subroutine

  subroutine tick64(store, step, vars, stop, ierr)
    type(ckpt_store), intent(inout) :: store
    integer(int64), intent(in) :: step
    type(ckpt_var), intent(in) :: vars(:)
    integer, intent(out) :: stop, ierr
    type(bound), pointer :: b
    logical :: due
    ! Binding may copy data, so most steps skip it. The first tick does not, since it sizes the
    ! buffers. Nor does one after the program's own ckpt_due, which has counted the step.
    if (store%may_skip_tick) then
      call due64(store, step, due, stop, ierr)
      store%may_skip_tick = .true.
      if (.not. due) return
    end if
    store%may_skip_tick = .true.
    b => bind_vars(vars, reading=.false.)
    ierr = c_tick(store%handle, step, b%list, b%count, stop)
    call release(b)
  end subroutine

  subroutine due64(store, step, due, stop, ierr)
    type(ckpt_store), intent(inout) :: store
    integer(int64), intent(in) :: step
    logical, intent(out) :: due
    integer, intent(out) :: stop, ierr
    integer(c_int) :: flag
    ierr = c_due(store%handle, step, flag, stop)
    due = flag /= 0
    store%may_skip_tick = .false.
  end subroutine

  subroutine restore64(store, vars, step, ierr)
    type(ckpt_store), intent(inout) :: store
    type(ckpt_var), intent(in) :: vars(:)
    integer(int64), intent(out) :: step
    integer, intent(out) :: ierr
    type(bound), pointer :: b
    b => bind_vars(vars, reading=.true.)
    step = 0
    ierr = c_restore(store%handle, b%list, b%count, step)
    call copy_back(b, undone=.false.)
    call release(b)
  end subroutine

  ! Loads arrays, rows and values from an HDF5 or netCDF file that any program wrote. It is collective.
  subroutine ckpt_import(store, path, vars, ierr)
    type(ckpt_store), intent(inout) :: store
    character(*), intent(in) :: path
    type(ckpt_var), intent(in) :: vars(:)
    integer, intent(out) :: ierr
    type(bound), pointer :: b
    b => bind_vars(vars, reading=.true.)
    ierr = c_import(store%handle, to_c(path), b%list, b%count)
    call copy_back(b, undone=.false.)
    call release(b)
  end subroutine

  ! Offers the newest checkpoint that has not been rejected. It is collective.
  subroutine ckpt_restore_begin(store, checkpoint, ierr)
    type(ckpt_store), intent(inout) :: store
    type(ckpt_checkpoint), intent(out) :: checkpoint
    integer, intent(out) :: ierr
    type(c_checkpoint) :: c
    type(c_ptr), pointer :: texts(:)
    integer :: i, n
    ierr = c_restore_begin(store%handle, c)
    if (ierr /= 0) return
    call release(store%reads) ! of a restore that was cancelled
    n = 0
    do
      call c_f_pointer(c%attrs, texts, [2*n + 1])
      if (.not. c_associated(texts(2*n + 1))) exit
      n = n + 1
    end do
    checkpoint = ckpt_checkpoint(c%step, c%version, c%time, c%ranks, c%vars)
    allocate (checkpoint%attrs(n))
    do i = 1, n
      checkpoint%attrs(i)%name = from_c(texts(2*i - 1))
      checkpoint%attrs(i)%value = from_c(texts(2*i))
    end do
  end subroutine

  ! Returns an attribute of a checkpoint, or an empty string if there is none. It is local.
  function ckpt_attr(checkpoint, name) result(value)
    type(ckpt_checkpoint), intent(in) :: checkpoint
    character(*), intent(in) :: name
    character(:), allocatable :: value
    integer :: i
    value = ''
    if (.not. allocated(checkpoint%attrs)) return
    do i = 1, size(checkpoint%attrs)
      if (checkpoint%attrs(i)%name == name) value = checkpoint%attrs(i)%value
    end do
  end function

  ! Describes a variable of the offered checkpoint. It is local.
  subroutine ckpt_inquire(store, name, info, ierr)
    type(ckpt_store), intent(in) :: store
    character(*), intent(in) :: name
    type(ckpt_info), intent(out) :: info
    integer, intent(out) :: ierr
    type(c_info) :: c
    ierr = c_inquire(store%handle, to_c(name), c)
    if (ierr == 0) call copy_info(c, info)
  end subroutine

  ! The same by an index from 1, in the order of the names.
  subroutine ckpt_inquire_at(store, index, info, ierr)
    type(ckpt_store), intent(in) :: store
    integer, intent(in) :: index
    type(ckpt_info), intent(out) :: info
    integer, intent(out) :: ierr
    type(c_info) :: c
    ierr = c_inquire_at(store%handle, index - 1, c)
    if (ierr == 0) call copy_info(c, info)
  end subroutine

  subroutine copy_info(c, info)
    type(c_info), intent(in) :: c
    type(ckpt_info), intent(inout) :: info
    type(c_ptr) :: json
    info%name = from_c(c%name)
    info%kind = from_c(c%kind)
    info%form = from_c(c%form)
    json = c_type_json(c%type)
    info%type = from_c(json)
    if (info%type(1:1) == '"') info%type = info%type(2:len(info%type) - 1)
    info%shape = c%shape(c%axes:1:-1)
  end subroutine

  ! Loads vars from the offered checkpoint. It is collective, and may be called several times.
  subroutine ckpt_read(store, vars, ierr)
    type(ckpt_store), intent(inout) :: store
    type(ckpt_var), intent(in) :: vars(:)
    integer, intent(out) :: ierr
    type(bound), pointer :: b
    b => bind_vars(vars, reading=.true.)
    ierr = c_read(store%handle, b%list, b%count)
    call copy_back(b, undone=.false.)
    b%earlier => store%reads
    store%reads => b
  end subroutine

  ! Sets the count of rows to the number that ckpt_read would give the caller, and leaves their data
  ! alone. It reads them to find out. It is collective.
  subroutine ckpt_count_rows(store, rows, ierr)
    type(ckpt_store), intent(inout) :: store
    type(ckpt_var), intent(in) :: rows
    integer, intent(out) :: ierr
    type(bound), pointer :: b
    b => bind_to_count(rows)
    ierr = c_read(store%handle, b%list, b%count)
    call finish_count(b)
    b%earlier => store%reads
    store%reads => b
  end subroutine

  ! Returns an even part of the ids of a keyed variable. It is collective.
  subroutine ckpt_read_ids(store, name, ids, ierr)
    type(ckpt_store), intent(inout) :: store
    character(*), intent(in) :: name
    integer(int64), allocatable, intent(out) :: ids(:)
    integer, intent(out) :: ierr
    type(c_ptr) :: address
    integer(int64) :: count
    integer(int64), pointer :: lent(:)
    ierr = c_read_ids(store%handle, to_c(name), address, count)
    allocate (ids(merge(count, 0_int64, ierr == 0)))
    if (size(ids, kind=int64) == 0) return
    call c_f_pointer(address, lent, [count])
    ids(:) = lent
  end subroutine

  ! Takes the caller's verdict in ierr: 0 to accept the checkpoint, CKPT_ERR_SKIP to ask for the one
  ! before, and anything else to fail. CKPT_ERR_AGAIN then asks for another begin. It is collective.
  subroutine ckpt_restore_end(store, ierr)
    type(ckpt_store), intent(inout) :: store
    integer, intent(inout) :: ierr
    type(bound), pointer :: b
    ierr = c_restore_end(store%handle, ierr)
    if (ierr == CKPT_ERR_USAGE) return
    b => store%reads
    do while (ierr /= 0 .and. associated(b))
      call copy_back(b, undone=.true.)
      b => b%earlier
    end do
    call release(store%reads)
  end subroutine

  subroutine save_begin64(store, step, ierr)
    type(ckpt_store), intent(inout) :: store
    integer(int64), intent(in) :: step
    integer, intent(out) :: ierr
    ierr = c_save_begin(store%handle, step)
  end subroutine

  ! Returns the path of a file to write after ckpt_save_begin, or to read after ckpt_read_files. It is local.
  subroutine ckpt_path(store, name, path, ierr)
    type(ckpt_store), intent(in) :: store
    character(*), intent(in) :: name
    character(:), allocatable, intent(out) :: path
    integer, intent(out) :: ierr
    type(c_ptr) :: text
    ierr = c_path(store%handle, to_c(name), text)
    path = ''
    if (ierr == 0) path = from_c(text)
  end subroutine

  ! Saves the files along with vars, unless some rank passes an ierr other than 0. CKPT_ERR_AGAIN then
  ! asks for another begin. It is collective.
  subroutine ckpt_save_end(store, vars, ierr)
    type(ckpt_store), intent(inout) :: store
    type(ckpt_var), intent(in) :: vars(:)
    integer, intent(inout) :: ierr
    type(bound), pointer :: b
    b => bind_vars(vars, reading=.false.)
    ierr = c_save_end(store%handle, ierr, b%list, b%count)
    call release(b)
  end subroutine

  ! Brings back the files of the offered checkpoint: those of old_ranks, or else the caller's share.
  ! It is collective.
  subroutine ckpt_read_files(store, ierr, old_ranks)
    type(ckpt_store), intent(inout) :: store
    integer, intent(out) :: ierr
    integer, intent(in), optional :: old_ranks(:)
    integer(c_int), allocatable, target :: list(:)
    if (present(old_ranks)) then
      allocate (list, source=[old_ranks, 0]) ! An empty array has no address.
      ierr = c_read_files(store%handle, c_loc(list), size(old_ranks))
    else
      ierr = c_read_files(store%handle, c_null_ptr, 0)
    end if
  end subroutine

  ! Describes the files of ckpt_read_files, from index 1 until CKPT_ERR_NOT_FOUND. It is local.
  subroutine ckpt_file_at(store, index, file, ierr)
    type(ckpt_store), intent(in) :: store
    integer, intent(in) :: index
    type(ckpt_file), intent(out) :: file
    integer, intent(out) :: ierr
    type(c_file) :: c
    ierr = c_file_at(store%handle, index - 1, c)
    if (ierr /= 0) return
    file%name = from_c(c%name)
    file%path = from_c(c%path)
    file%old_rank = c%old_rank
  end subroutine
end module
