cmake_minimum_required(VERSION 3.16)
project(pipe CXX)

find_package(portcap REQUIRED)
add_executable(pipe pipe.cc)
target_link_libraries(pipe PRIVATE portcap::portcap)
