cmake_minimum_required(VERSION 3.13)
project(heat Fortran)

find_package(ckpt 1 REQUIRED)
add_executable(heat heat.f90)
target_link_libraries(heat ckpt::fortran)
