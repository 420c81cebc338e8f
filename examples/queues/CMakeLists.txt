cmake_minimum_required(VERSION 3.18...4.0)
project(queues LANGUAGES CXX)

find_package(lstd 0.1 REQUIRED)

add_executable(queues queues.cpp)
target_link_libraries(queues PRIVATE lstd::lstd)
