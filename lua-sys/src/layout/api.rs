//! Sizes, alignments and field offsets of the public structs.

use crate::*;

layouts! {
    lua_Debug(size 136, align 8) {
        event: 0, name: 8, namewhat: 16, what: 24, source: 32, srclen: 40, currentline: 48,
        linedefined: 52, lastlinedefined: 56, nups: 60, nparams: 61, isvararg: 62, istailcall: 63,
        ftransfer: 64, ntransfer: 66, short_src: 68, i_ci: 128,
    }
    luaL_Reg(size 16, align 8) { name: 0, func: 8 }
    luaL_Buffer(size 1056, align 8) { b: 0, size: 8, n: 16, L: 24, init: 32 }
    luaL_Stream(size 16, align 8) { f: 0, closef: 8 }
}
