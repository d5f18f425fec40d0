# find_package(ckpt) defines these targets, each if it was installed:
#
#   ckpt::ckpt     C and C++       ckpt::scr    programs written for SCR
#   ckpt::fortran  Fortran         ckpt::veloc  programs written for VeloC
#
# They bring along the MPI that ckpt was built with.

include(CMakeFindDependencyMacro)
include("${CMAKE_CURRENT_LIST_DIR}/ckptMPI.cmake")
get_filename_component(_ckpt_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

set(_ckpt_languages "")
foreach(_ckpt_language C CXX Fortran)
  if(CMAKE_${_ckpt_language}_COMPILER_LOADED)
    list(APPEND _ckpt_languages ${_ckpt_language})
    if(NOT MPI_${_ckpt_language}_COMPILER AND EXISTS "${ckpt_MPI_${_ckpt_language}_COMPILER}")
      set(MPI_${_ckpt_language}_COMPILER "${ckpt_MPI_${_ckpt_language}_COMPILER}" CACHE FILEPATH "The MPI compiler of ckpt")
    endif()
  endif()
endforeach()
find_dependency(MPI COMPONENTS ${_ckpt_languages})

function(_ckpt_import target library)
  if(TARGET ckpt::${target} OR NOT EXISTS "${_ckpt_prefix}/lib/lib${library}.so")
    return()
  endif()
  add_library(ckpt::${target} SHARED IMPORTED)
  set_target_properties(ckpt::${target} PROPERTIES
    IMPORTED_LOCATION "${_ckpt_prefix}/lib/lib${library}.so"
    INTERFACE_INCLUDE_DIRECTORIES "${_ckpt_prefix}/include"
    INTERFACE_LINK_LIBRARIES "${ARGN}")
endfunction()

list(TRANSFORM _ckpt_languages PREPEND MPI::MPI_)
_ckpt_import(ckpt ckpt ${_ckpt_languages})
_ckpt_import(fortran ckpt-fortran ckpt::ckpt)
_ckpt_import(scr ckpt-scr ckpt::ckpt)
_ckpt_import(veloc ckpt-veloc ckpt::ckpt)
