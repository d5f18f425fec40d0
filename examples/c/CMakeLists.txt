cmake_minimum_required(VERSION 3.13)
project(heat C)

find_package(ckpt 1 REQUIRED)
add_executable(heat heat.c)
target_link_libraries(heat ckpt::ckpt)
