# Builds and installs the C API. Cargo makes the static library, with Lua inside. The shared one
# is linked from that, because a Rust cdylib would not export Lua's API to C modules.
cmake_minimum_required(VERSION 3.20)

file(STRINGS "${CMAKE_CURRENT_LIST_DIR}/../Cargo.toml" version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(lua-bridge VERSION ${version} DESCRIPTION "Lua 5.4 for C and C++ hosts" LANGUAGES C)

include(cmake/platform.cmake)

find_program(LUA_BRIDGE_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" "$ENV{USERPROFILE}/.cargo/bin"
  NO_CMAKE_FIND_ROOT_PATH REQUIRED DOC "Rust's cargo")
set(LUA_BRIDGE_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Cargo's target directory")
option(LUA_BRIDGE_PORTABLE "Reach Lua through its public C API only" OFF)
option(LUA_BRIDGE_MODULE "Hold no Lua, and join the host's own with lb_open_in. Static only" OFF)
option(LUA_BRIDGE_DEBUGGER "Include the debugger" OFF)
option(LUA_BRIDGE_PROFILER "Include the profiler" OFF)
set(features "")
foreach(feature portable module debugger profiler)
  string(TOUPPER ${feature} name)
  string(APPEND features "$<$<BOOL:${LUA_BRIDGE_${name}}>:${feature}>,")
endforeach()
# Inside another project, it adds nothing to that one's install, and builds only what that links.
string(REGEX MATCH "^lua-bridge(-root)?$" is_top_level "${CMAKE_PROJECT_NAME}")
string(COMPARE NOTEQUAL "${is_top_level}" "" is_top_level)
option(LUA_BRIDGE_INSTALL "Install the libraries and headers" ${is_top_level})

set(kinds static shared)
if(LUA_BRIDGE_MODULE OR EMSCRIPTEN)
  set(kinds static)
endif()
list(TRANSFORM kinds PREPEND lua_bridge_ OUTPUT_VARIABLE libraries)
# A module is compiled with the headers of its host's Lua.
set(has_lua 1)
if(LUA_BRIDGE_MODULE)
  set(has_lua 0)
endif()

# On Windows the plain name is the import library's.
set(archive_name liblua_bridge.a)
set(definitions "")
if(WIN32)
  set(archive_name "${CMAKE_STATIC_LIBRARY_PREFIX}lua_bridge_static${CMAKE_STATIC_LIBRARY_SUFFIX}")
  set(definitions "${PROJECT_BINARY_DIR}/lua_bridge.def")
endif()
set(archive "${PROJECT_BINARY_DIR}/${archive_name}")
set(lua_headers "${PROJECT_BINARY_DIR}/lua")
list(JOIN cargo_env "\n" cargo_env)
file(WRITE "${PROJECT_BINARY_DIR}/cargo.env" "${cargo_env}")
file(MAKE_DIRECTORY "${lua_headers}")

# Always runs: only cargo knows what is out of date.
add_custom_target(lua_bridge_cargo ALL
  COMMAND "${CMAKE_COMMAND}"
    "-DCARGO=${LUA_BRIDGE_CARGO}"
    "-DTARGET_DIR=${LUA_BRIDGE_TARGET_DIR}"
    "-DPROFILE=$<IF:$<CONFIG:Debug>,dev,release>"
    "-DFEATURES=${features}"
    "-DRUST_TARGET=${rust_target}"
    "-DSETTINGS=${PROJECT_BINARY_DIR}/cargo.env"
    "-DDEFINITIONS=${definitions}"
    "-DARCHIVE=${archive}"
    "-DLUA_HEADERS=${lua_headers}"
    -P cmake/cargo.cmake
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  BYPRODUCTS "${archive}" ${definitions}
  USES_TERMINAL VERBATIM)

if(LUA_BRIDGE_MODULE AND CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  # Each module keeps to its own copy, even if the program exports another.
  list(APPEND system_libraries -Wl,--exclude-libs,liblua_bridge.a:liblua_bridge_static.a)
endif()

include(GNUInstallDirs)
add_library(lua_bridge_static INTERFACE)
target_link_libraries(lua_bridge_static INTERFACE
  "$<BUILD_INTERFACE:${archive}>"
  "$<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}/${archive_name}>"
  ${system_libraries})

if(EMSCRIPTEN)
  # Without this, C++ catches nothing. Rust and Lua use the same kind of exception.
  target_compile_options(lua_bridge_static INTERFACE -fwasm-exceptions)
endif()
if("shared" IN_LIST kinds)
  include(cmake/shared.cmake)
endif()

foreach(kind ${kinds})
  add_dependencies(lua_bridge_${kind} lua_bridge_cargo)
  add_library(lua-bridge::${kind} ALIAS lua_bridge_${kind})
  target_include_directories(lua_bridge_${kind} INTERFACE
    "$<BUILD_INTERFACE:$<${has_lua}:${lua_headers}>>" "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
  # A project with no C++ knows no such feature.
  target_compile_features(lua_bridge_${kind} INTERFACE "$<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_17>")
endforeach()

if(NOT LUA_BRIDGE_INSTALL)
  set_target_properties(lua_bridge_cargo ${libraries} PROPERTIES EXCLUDE_FROM_ALL ON)
  return()
endif()

include(CMakePackageConfigHelpers)
if(IS_ABSOLUTE "${CMAKE_INSTALL_LIBDIR}" OR IS_ABSOLUTE "${CMAKE_INSTALL_INCLUDEDIR}")
  message(FATAL_ERROR "CMAKE_INSTALL_LIBDIR and CMAKE_INSTALL_INCLUDEDIR must be relative to the "
                      "prefix, so that the install can be moved.")
endif()

# Lua's headers get a folder of their own, so that they replace no other Lua's.
set(lua_includedir "${CMAKE_INSTALL_INCLUDEDIR}/lua-bridge")
foreach(kind ${kinds})
  set_target_properties(lua_bridge_${kind} PROPERTIES EXPORT_NAME ${kind})
  if(has_lua)
    target_include_directories(lua_bridge_${kind} INTERFACE "$<INSTALL_INTERFACE:${lua_includedir}>")
  endif()
  target_include_directories(lua_bridge_${kind} INTERFACE
    "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
endforeach()

install(TARGETS ${libraries} EXPORT lua-bridge)
install(FILES "${archive}" TYPE LIB)
install(DIRECTORY include/ TYPE INCLUDE)
if(has_lua)
  install(DIRECTORY "${lua_headers}/" DESTINATION "${lua_includedir}")
endif()
install(FILES ../LICENSE TYPE DOC)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/lua-bridge")
install(EXPORT lua-bridge NAMESPACE lua-bridge:: FILE lua-bridgeConfig.cmake
  DESTINATION "${package_dir}")
write_basic_package_version_file(lua-bridgeConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/lua-bridgeConfigVersion.cmake" DESTINATION "${package_dir}")

# A linker prefers the shared library whatever `pkg-config --static` says, hence a second file, and
# a second name for the archive.
if(CMAKE_HOST_WIN32 AND NOT WIN32)
  install(FILES "${archive}" TYPE LIB RENAME liblua_bridge_static.a)
elseif(NOT WIN32)
  file(CREATE_LINK liblua_bridge.a "${PROJECT_BINARY_DIR}/liblua_bridge_static.a" SYMBOLIC)
  install(FILES "${PROJECT_BINARY_DIR}/liblua_bridge_static.a" TYPE LIB)
endif()
set(pc_dir "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
string(REGEX REPLACE "[^/]+" ".." pc_prefix "${pc_dir}")
list(TRANSFORM system_libraries PREPEND -l REGEX "^[^-]" OUTPUT_VARIABLE pc_system)
list(JOIN pc_system " " pc_system)
function(install_pc name libs private_libs)
  configure_file(cmake/lua-bridge.pc.in ${name}.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/${name}.pc" DESTINATION "${pc_dir}")
endfunction()
if("shared" IN_LIST kinds)
  install_pc(lua-bridge -llua_bridge "${pc_system}")
endif()
install_pc(lua-bridge-static "-llua_bridge_static ${pc_system}" "")
