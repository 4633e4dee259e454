cmake_minimum_required(VERSION 3.16)
project(echo CXX)

find_package(portcap REQUIRED)
add_executable(echo_client client.cc)
target_link_libraries(echo_client PRIVATE portcap::portcap)
add_executable(echo_server server.cc)
target_link_libraries(echo_server PRIVATE portcap::portcap)
