! These modules make the calls of generic.inc take each type of data.

module ckpt_for_int8
#define DATA_TYPE integer(c_int8_t)
#define ELEMENT CKPT_INT8
#include "generic.inc"
end module

module ckpt_for_int16
#define DATA_TYPE integer(c_int16_t)
#define ELEMENT CKPT_INT16
#include "generic.inc"
end module

module ckpt_for_int32
#define DATA_TYPE integer(c_int32_t)
#define ELEMENT CKPT_INT32
#include "generic.inc"
end module

module ckpt_for_int64
#define DATA_TYPE integer(c_int64_t)
#define ELEMENT CKPT_INT64
#include "generic.inc"
end module

module ckpt_for_float
#define DATA_TYPE real(c_float)
#define ELEMENT CKPT_FLOAT32
#include "generic.inc"
end module

module ckpt_for_double
#define DATA_TYPE real(c_double)
#define ELEMENT CKPT_FLOAT64
#include "generic.inc"
end module

module ckpt_for_quad
  use, intrinsic :: iso_fortran_env, only: real128
#define DATA_TYPE real(real128)
#define ELEMENT quadruple
#include "generic.inc"
end module

module ckpt_for_complex_float
#define DATA_TYPE complex(c_float)
#define ELEMENT CKPT_COMPLEX64
#include "generic.inc"
end module

module ckpt_for_complex_double
#define DATA_TYPE complex(c_double)
#define ELEMENT CKPT_COMPLEX128
#include "generic.inc"
end module

module ckpt_for_complex_quad
  use, intrinsic :: iso_fortran_env, only: real128
#define DATA_TYPE complex(real128)
#define ELEMENT quadruple
#include "generic.inc"
end module

module ckpt_for_bool
#define DATA_TYPE logical(c_bool)
#define ELEMENT CKPT_BOOL
#include "generic.inc"
end module

module ckpt_for_logical
#define DATA_TYPE logical
#define ELEMENT default_logical
#include "generic.inc"
end module

module ckpt_for_typed
#include "generic.inc"
end module
