//! Sizes, alignments and field offsets of the pinned VM's structs.

use crate::internal::*;

layouts! {
    Value(size 8, align 8) { gc: 0, p: 0, f: 0, i: 0, n: 0, ub: 0 }
    TValue(size 16, align 8) { value_: 0, tt_: 8 }
    StackValue(size 16, align 8) { val: 0, tbclist: 0 }
    StkIdRel(size 8, align 8) { p: 0, offset: 0 }
    GCObject(size 16, align 8) { next: 0, tt: 8, marked: 9 }
    TString(size 32, align 8) {
        next: 0, tt: 8, marked: 9, extra: 10, shrlen: 11, hash: 12, u: 16, contents: 24,
    }
    UValue(size 16, align 8) { uv: 0, n: 0, u: 0, s: 0, i: 0, l: 0 }
    Udata(size 56, align 8) {
        next: 0, tt: 8, marked: 9, nuvalue: 10, len: 16, metatable: 24, gclist: 32, uv: 40,
    }
    Udata0(size 40, align 8) {
        next: 0, tt: 8, marked: 9, nuvalue: 10, len: 16, metatable: 24, bindata: 32,
    }
    CClosure(size 48, align 8) {
        next: 0, tt: 8, marked: 9, nupvalues: 10, gclist: 16, f: 24, upvalue: 32,
    }
    Node(size 24, align 8) { u: 0, i_val: 0, u.tt_: 8, u.key_tt: 9, u.next: 12, u.key_val: 16 }
    Table(size 56, align 8) {
        next: 0, tt: 8, marked: 9, flags: 10, lsizenode: 11, alimit: 12, array: 16, node: 24,
        lastfree: 32, metatable: 40, gclist: 48,
    }
    stringtable(size 16, align 8) { hash: 0, nuse: 8, size: 12 }
    CallInfo(size 64, align 8) {
        func: 0, top: 8, previous: 16, next: 24, u: 32, u2: 56, nresults: 60, callstatus: 62,
        u.l.trap: 40, u.c.k: 32, u.c.old_errfunc: 40, u.c.ctx: 48,
    }
    global_State(size 1416, align 8) {
        frealloc: 0, ud: 8, totalbytes: 16, GCdebt: 24, GCestimate: 32, lastatomic: 40, strt: 48,
        l_registry: 64, nilvalue: 80, seed: 96, currentwhite: 100, gcstate: 101, gckind: 102,
        gcstopem: 103, genminormul: 104, genmajormul: 105, gcstp: 106, gcemergency: 107,
        gcpause: 108, gcstepmul: 109, gcstepsize: 110, allgc: 112, sweepgc: 120, finobj: 128,
        gray: 136, grayagain: 144, weak: 152, ephemeron: 160, allweak: 168, tobefnz: 176,
        fixedgc: 184, survival: 192, old1: 200, reallyold: 208, firstold1: 216, finobjsur: 224,
        finobjold1: 232, finobjrold: 240, twups: 248, panic: 256, mainthread: 264, memerrmsg: 272,
        tmname: 280, mt: 480, strcache: 552, warnf: 1400, ud_warn: 1408,
    }
    lua_State(size 200, align 8) {
        next: 0, tt: 8, marked: 9, status: 10, allowhook: 11, nci: 12, top: 16, l_G: 24, ci: 32,
        stack_last: 40, stack: 48, openupval: 56, tbclist: 64, gclist: 72, twups: 80, errorJmp: 88,
        base_ci: 96, hook: 160, errfunc: 168, nCcalls: 176, oldpc: 180, basehookcount: 184,
        hookcount: 188, hookmask: 192,
    }
}
