# Lets FetchContent and add_subdirectory find the C and C++ library.
cmake_minimum_required(VERSION 3.20)
project(lua-bridge-root LANGUAGES NONE)
add_subdirectory(lua-bridge-c)
