# The shared library. It exports our API, and Lua's for the host and for C modules.

# CMake wants a source for every library.
file(CONFIGURE OUTPUT shared.c CONTENT "#include <lua_bridge.h>\n")
add_library(lua_bridge_shared SHARED "${PROJECT_BINARY_DIR}/shared.c" ${definitions})
target_include_directories(lua_bridge_shared PRIVATE include)
set_target_properties(lua_bridge_shared PROPERTIES
  OUTPUT_NAME lua_bridge
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR})

if(WIN32)
  # The list of exports draws in all that is needed.
  target_link_libraries(lua_bridge_shared PRIVATE "${archive}")
  set_target_properties(lua_bridge_shared PROPERTIES PREFIX "")
elseif(APPLE)
  target_link_libraries(lua_bridge_shared PRIVATE -Wl,-all_load "${archive}")
  foreach(prefix lb_ lua_ luaL_ luaopen_)
    target_link_options(lua_bridge_shared PRIVATE "LINKER:-exported_symbol,_${prefix}*")
  endforeach()
  target_link_options(lua_bridge_shared PRIVATE LINKER:-dead_strip)
else()
  set(exports "${CMAKE_CURRENT_LIST_DIR}/exports.map")
  target_link_libraries(lua_bridge_shared PRIVATE
    -Wl,--whole-archive "${archive}" -Wl,--no-whole-archive)
  # -Bsymbolic-functions: the library's calls reach its own Lua, even if the process has another.
  target_link_options(lua_bridge_shared PRIVATE
    "LINKER:--version-script=${exports}" LINKER:--gc-sections,--no-undefined,-Bsymbolic-functions)
  set_target_properties(lua_bridge_shared PROPERTIES LINK_DEPENDS "${exports}")
endif()
target_link_libraries(lua_bridge_shared PRIVATE ${system_libraries})
