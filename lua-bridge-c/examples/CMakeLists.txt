# Builds the examples against an install: cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.20)
project(lua-bridge-examples C CXX)

find_package(lua-bridge 0.1 REQUIRED)

foreach(kind shared static)
  # WebAssembly has no shared library.
  if(NOT TARGET lua-bridge::${kind})
    continue()
  endif()

  add_executable(hello-c-${kind} hello.c)
  target_link_libraries(hello-c-${kind} PRIVATE lua-bridge::${kind})

  add_executable(hello-cpp-${kind} hello.cpp)
  target_compile_features(hello-cpp-${kind} PRIVATE cxx_std_17)
  target_link_libraries(hello-cpp-${kind} PRIVATE lua-bridge::${kind})

  # With the static library, C modules find Lua's API among the program's own exports.
  add_executable(modules-${kind} modules.c)
  set_target_properties(modules-${kind} PROPERTIES ENABLE_EXPORTS ON)
  target_link_libraries(modules-${kind} PRIVATE lua-bridge::${kind})
endforeach()
