# Runs cargo, then copies its static library to ARCHIVE and Lua's headers into LUA_HEADERS.
cmake_minimum_required(VERSION 3.20)

# Cargo would look for make's job server, which CMake does not pass on.
unset(ENV{MAKEFLAGS})
execute_process(
  COMMAND "${CARGO}" build --locked --package lua-bridge-c --profile ${PROFILE}
    "--features=${FEATURES}" --target-dir "${TARGET_DIR}" --message-format json-render-diagnostics
  OUTPUT_VARIABLE messages
  COMMAND_ERROR_IS_FATAL ANY)

# Each line is one JSON message.
string(REGEX MATCH "[^\n]*/liblua_bridge_c\\.a\"[^\n]*" library "${messages}")
string(REGEX MATCH "[^\n]*\"build-script-executed\"[^\n]*[#/]lua-vendor[@#][^\n]*"
  lua "${messages}")
if(NOT library OR NOT lua)
  message(FATAL_ERROR "cargo reported no static library, or no build of Lua:\n${messages}")
endif()

string(REGEX MATCH "\"[^\"]*/liblua_bridge_c\\.a\"" library "${library}")
string(JSON library GET "[${library}]" 0)
execute_process(COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${library}" "${ARCHIVE}"
  COMMAND_ERROR_IS_FATAL ANY)

string(JSON lua GET "${lua}" out_dir)
file(COPY "${lua}/include/" DESTINATION "${LUA_HEADERS}")
