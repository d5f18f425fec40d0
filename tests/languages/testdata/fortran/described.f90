! described DIR saves what TestDescriptions expects.
program described
  use checks
  implicit none

  type(ckpt_store) :: store
  type(ckpt_var) :: plain
  real(real64), target :: u(3, 2) = 0

  call start()
  call ckpt_open(MPI_COMM_WORLD, argument(1), store, ierr)
  call ok('open')
  plain = ckpt_array('u', u, shape=[3, 2], start=[1, 1], count=[3, 2])
  call ckpt_save(store, 1, [ckpt_describe(plain, origin=[0d0], spacing=[1d0])], ierr)
  if (ierr /= CKPT_ERR_MISMATCH) error stop 'a grid of one axis was accepted'
  call ckpt_save(store, 1, [ckpt_describe(plain, attrs=['a='//repeat('x', 1022)])], ierr)
  if (ierr /= CKPT_ERR_MISMATCH) error stop 'a long attribute was accepted'
  call ckpt_save(store, 1, [ckpt_describe(plain, axes=['x', 'y'], origin=[0.5d0, 10d0], spacing=[0.25d0, -2d0], &
                                          attrs=[character(20) :: 'units=m/s', '', 'note=a=b'])], ierr)
  call ok('save')
  call ckpt_close(store, ierr)
  call ok('close')
  call MPI_Finalize(ierr)
end program
