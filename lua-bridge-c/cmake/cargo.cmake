# Runs cargo, then copies its static library to ARCHIVE and Lua's headers into LUA_HEADERS. SETTINGS
# is a file of environment variables. DEFINITIONS, if set, gets the list of a DLL's exports.
cmake_minimum_required(VERSION 3.20)

# Cargo would look for make's job server, which CMake does not pass on.
unset(ENV{MAKEFLAGS})
# A variable that the user has set stays.
file(STRINGS "${SETTINGS}" settings ENCODING UTF-8)
foreach(setting IN LISTS settings)
  string(REGEX MATCH "^([^=]+)=(.*)" setting "${setting}")
  if(NOT DEFINED ENV{${CMAKE_MATCH_1}})
    set(ENV{${CMAKE_MATCH_1}} "${CMAKE_MATCH_2}")
  endif()
endforeach()
if(RUST_TARGET)
  set(target --target ${RUST_TARGET})
endif()
execute_process(
  COMMAND "${CARGO}" build --locked --package lua-bridge-c --profile ${PROFILE} ${target}
    "--features=${FEATURES}" --target-dir "${TARGET_DIR}" --message-format json-render-diagnostics
  OUTPUT_VARIABLE messages
  COMMAND_ERROR_IS_FATAL ANY)

# Each line is one JSON message.
string(REGEX MATCH "\"[^\"\n]*lua_bridge_c\\.(a|lib)\"" library "${messages}")
string(REGEX MATCH "[^\n]*\"build-script-executed\"[^\n]*[#/]lua-vendor[@#][^\n]*"
  lua "${messages}")
if(NOT library OR NOT lua)
  message(FATAL_ERROR "cargo reported no static library, or no build of Lua:\n${messages}")
endif()

string(JSON library GET "[${library}]" 0)
execute_process(COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${library}" "${ARCHIVE}"
  COMMAND_ERROR_IS_FATAL ANY)

string(JSON lua GET "${lua}" out_dir)
file(COPY "${lua}/include/" DESTINATION "${LUA_HEADERS}")

# Windows takes no patterns, so this names each function of the headers.
if(DEFINITIONS)
  file(READ "${CMAKE_CURRENT_LIST_DIR}/../include/lua_bridge.h" text)
  string(REGEX MATCHALL "\n(lb_status|struct lb_error|uint32_t) lb_[a-z0-9_]+\\(" names "${text}")
  list(TRANSFORM names REPLACE ".* (.*)\\(" "\\1")
  foreach(header lua.h lauxlib.h lualib.h)
    file(READ "${LUA_HEADERS}/${header}" text)
    string(REGEX MATCHALL "\nLUA[A-Z]*_API[^(]*\\(?lua[A-Za-z0-9_]+\\)? *\\(" found "${text}")
    list(TRANSFORM found REPLACE ".*[ (*](lua[A-Za-z0-9_]+)\\)? *\\($" "\\1")
    list(APPEND names ${found})
  endforeach()
  list(JOIN names "\n  " names)
  file(CONFIGURE OUTPUT "${DEFINITIONS}" CONTENT "EXPORTS\n  ${names}\n")
endif()
