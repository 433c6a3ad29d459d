# Builds and installs the C API. Cargo makes the static library, with Lua inside. The shared one
# is linked from that, because a Rust cdylib would not export Lua's API to C modules.
cmake_minimum_required(VERSION 3.20)

file(STRINGS "${CMAKE_CURRENT_LIST_DIR}/../Cargo.toml" version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(lua-bridge VERSION ${version} DESCRIPTION "Lua 5.4 for C and C++ hosts" LANGUAGES C)

if(NOT CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF" OR CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "This build is for native ELF systems, such as Linux. Elsewhere, link the "
                      "static library of `cargo build --release -p lua-bridge-c`.")
endif()

find_program(LUA_BRIDGE_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" REQUIRED DOC "Rust's cargo")
set(LUA_BRIDGE_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Cargo's target directory")
option(LUA_BRIDGE_PORTABLE "Reach Lua through its public C API only" OFF)
# Inside another project, it adds nothing to that one's install, and builds only what that links.
string(REGEX MATCH "^lua-bridge(-root)?$" is_top_level "${CMAKE_PROJECT_NAME}")
string(COMPARE NOTEQUAL "${is_top_level}" "" is_top_level)
option(LUA_BRIDGE_INSTALL "Install the libraries and headers" ${is_top_level})

set(archive "${PROJECT_BINARY_DIR}/liblua_bridge.a")
set(lua_headers "${PROJECT_BINARY_DIR}/lua")
set(exports "${PROJECT_SOURCE_DIR}/cmake/exports.map")
set(system_libraries pthread ${CMAKE_DL_LIBS} m)
file(MAKE_DIRECTORY "${lua_headers}")

# Always runs: only cargo knows what is out of date.
add_custom_target(lua_bridge_cargo ALL
  COMMAND "${CMAKE_COMMAND}"
    "-DCARGO=${LUA_BRIDGE_CARGO}"
    "-DTARGET_DIR=${LUA_BRIDGE_TARGET_DIR}"
    "-DPROFILE=$<IF:$<CONFIG:Debug>,dev,release>"
    "-DFEATURES=$<$<BOOL:${LUA_BRIDGE_PORTABLE}>:portable>"
    "-DARCHIVE=${archive}"
    "-DLUA_HEADERS=${lua_headers}"
    -P cmake/cargo.cmake
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  BYPRODUCTS "${archive}"
  USES_TERMINAL VERBATIM)

include(GNUInstallDirs)
add_library(lua_bridge_static INTERFACE)
target_link_libraries(lua_bridge_static INTERFACE
  "$<BUILD_INTERFACE:${archive}>"
  "$<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}/liblua_bridge.a>"
  ${system_libraries})

# CMake wants a source for every library.
file(CONFIGURE OUTPUT shared.c CONTENT "#include <lua_bridge.h>\n")
add_library(lua_bridge_shared SHARED "${PROJECT_BINARY_DIR}/shared.c")
target_include_directories(lua_bridge_shared PRIVATE include)
target_link_libraries(lua_bridge_shared PRIVATE
  -Wl,--whole-archive "${archive}" -Wl,--no-whole-archive ${system_libraries})
# -Bsymbolic-functions: the library's calls reach its own Lua, even if the process has another.
target_link_options(lua_bridge_shared PRIVATE
  "LINKER:--version-script=${exports}" LINKER:--gc-sections,--no-undefined,-Bsymbolic-functions)
set_target_properties(lua_bridge_shared PROPERTIES
  OUTPUT_NAME lua_bridge
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS "${exports}")

foreach(kind static shared)
  add_dependencies(lua_bridge_${kind} lua_bridge_cargo)
  add_library(lua-bridge::${kind} ALIAS lua_bridge_${kind})
  target_include_directories(lua_bridge_${kind} INTERFACE
    "$<BUILD_INTERFACE:${lua_headers}>" "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
  # A project with no C++ knows no such feature.
  target_compile_features(lua_bridge_${kind} INTERFACE "$<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_17>")
endforeach()

if(NOT LUA_BRIDGE_INSTALL)
  set_target_properties(lua_bridge_cargo lua_bridge_shared PROPERTIES EXCLUDE_FROM_ALL ON)
  return()
endif()

include(CMakePackageConfigHelpers)
if(IS_ABSOLUTE "${CMAKE_INSTALL_LIBDIR}" OR IS_ABSOLUTE "${CMAKE_INSTALL_INCLUDEDIR}")
  message(FATAL_ERROR "CMAKE_INSTALL_LIBDIR and CMAKE_INSTALL_INCLUDEDIR must be relative to the "
                      "prefix, so that the install can be moved.")
endif()

# Lua's headers get a folder of their own, so that they replace no other Lua's.
set(lua_includedir "${CMAKE_INSTALL_INCLUDEDIR}/lua-bridge")
foreach(kind static shared)
  set_target_properties(lua_bridge_${kind} PROPERTIES EXPORT_NAME ${kind})
  target_include_directories(lua_bridge_${kind} INTERFACE
    "$<INSTALL_INTERFACE:${lua_includedir}>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
endforeach()

install(TARGETS lua_bridge_static lua_bridge_shared EXPORT lua-bridge)
install(FILES "${archive}" TYPE LIB)
install(DIRECTORY include/ TYPE INCLUDE)
install(DIRECTORY "${lua_headers}/" DESTINATION "${lua_includedir}")
install(FILES ../LICENSE TYPE DOC)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/lua-bridge")
install(EXPORT lua-bridge NAMESPACE lua-bridge:: FILE lua-bridgeConfig.cmake
  DESTINATION "${package_dir}")
write_basic_package_version_file(lua-bridgeConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/lua-bridgeConfigVersion.cmake" DESTINATION "${package_dir}")

# A linker prefers the shared library whatever `pkg-config --static` says, hence a second file, and
# a second name for the archive.
file(CREATE_LINK liblua_bridge.a "${PROJECT_BINARY_DIR}/liblua_bridge_static.a" SYMBOLIC)
install(FILES "${PROJECT_BINARY_DIR}/liblua_bridge_static.a" TYPE LIB)
set(pc_dir "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
string(REGEX REPLACE "[^/]+" ".." pc_prefix "${pc_dir}")
list(TRANSFORM system_libraries PREPEND -l OUTPUT_VARIABLE pc_system)
list(JOIN pc_system " " pc_system)
function(install_pc name libs private_libs)
  configure_file(cmake/lua-bridge.pc.in ${name}.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/${name}.pc" DESTINATION "${pc_dir}")
endfunction()
install_pc(lua-bridge -llua_bridge "${pc_system}")
install_pc(lua-bridge-static "-llua_bridge_static ${pc_system}" "")
