//! What `lua-sys` exports. A name that it lacks is a compile error here.

macro_rules! names {
    ($list:ident: $($name:ident)*) => {
        $(#[allow(unused_imports)] use lua_sys::$name as _;)*
        pub const $list: &[&str] = &[$(stringify!($name)),*];
    };
}

macro_rules! functions {
    ($($name:ident)*) => {
        names!(FUNCTIONS: $($name)*);
        /// Using these makes the linker resolve every function.
        pub const ADDRESSES: &[*const ()] = &[$(lua_sys::$name as *const ()),*];
    };
}

functions! {
    luaL_addgsub luaL_addlstring luaL_addstring luaL_addvalue luaL_argerror luaL_buffinit
    luaL_buffinitsize luaL_callmeta luaL_checkany luaL_checkinteger luaL_checklstring
    luaL_checknumber luaL_checkoption luaL_checkstack luaL_checktype luaL_checkudata
    luaL_checkversion_ luaL_error luaL_execresult luaL_fileresult luaL_getmetafield luaL_getsubtable
    luaL_gsub luaL_len luaL_loadbufferx luaL_loadfilex luaL_loadstring luaL_newmetatable
    luaL_newstate luaL_openlibs luaL_optinteger luaL_optlstring luaL_optnumber luaL_prepbuffsize
    luaL_pushresult luaL_pushresultsize luaL_ref luaL_requiref luaL_setfuncs luaL_setmetatable
    luaL_testudata luaL_tolstring luaL_traceback luaL_typeerror luaL_unref luaL_where lua_absindex
    lua_arith lua_atpanic lua_callk lua_checkstack lua_close lua_closeslot lua_closethread
    lua_compare lua_concat lua_copy lua_createtable lua_dump lua_error lua_gc lua_getallocf
    lua_getfield lua_getglobal lua_gethook lua_gethookcount lua_gethookmask lua_geti lua_getinfo
    lua_getiuservalue lua_getlocal lua_getmetatable lua_getstack lua_gettable lua_gettop
    lua_getupvalue lua_iscfunction lua_isinteger lua_isnumber lua_isstring lua_isuserdata
    lua_isyieldable lua_len lua_load lua_newstate lua_newthread lua_newuserdatauv lua_next
    lua_pcallk lua_pushboolean lua_pushcclosure lua_pushfstring lua_pushinteger
    lua_pushlightuserdata lua_pushlstring lua_pushnil lua_pushnumber lua_pushstring lua_pushthread
    lua_pushvalue lua_pushvfstring lua_rawequal lua_rawget lua_rawgeti lua_rawgetp lua_rawlen
    lua_rawset lua_rawseti lua_rawsetp lua_resetthread lua_resume lua_rotate lua_setallocf
    lua_setcstacklimit lua_setfield lua_setglobal lua_sethook lua_seti lua_setiuservalue
    lua_setlocal lua_setmetatable lua_settable lua_settop lua_setupvalue lua_setwarnf lua_status
    lua_stringtonumber lua_toboolean lua_tocfunction lua_toclose lua_tointegerx lua_tolstring
    lua_tonumberx lua_topointer lua_tothread lua_touserdata lua_type lua_typename lua_upvalueid
    lua_upvaluejoin lua_version lua_warning lua_xmove lua_yieldk luaopen_base luaopen_coroutine
    luaopen_debug luaopen_io luaopen_math luaopen_os luaopen_package luaopen_string luaopen_table
    luaopen_utf8
}

names! { MACROS:
    luaL_addchar luaL_addsize luaL_argcheck luaL_argexpected luaL_buffaddr luaL_bufflen luaL_buffsub
    luaL_checkint luaL_checklong luaL_checkstring luaL_checkunsigned luaL_checkversion luaL_dofile
    luaL_dostring luaL_getmetatable luaL_intop luaL_loadbuffer luaL_loadfile luaL_newlib
    luaL_newlibtable luaL_opt luaL_optint luaL_optlong luaL_optstring luaL_optunsigned
    luaL_prepbuffer luaL_pushfail luaL_typename lua_assert lua_call lua_equal lua_getextraspace
    lua_getuservalue lua_insert lua_isboolean lua_isfunction lua_islightuserdata lua_isnil
    lua_isnone lua_isnoneornil lua_istable lua_isthread lua_lessthan lua_newtable lua_newuserdata
    lua_numbertointeger lua_objlen lua_pcall lua_pop lua_pushcfunction lua_pushglobaltable
    lua_pushliteral lua_pushunsigned lua_register lua_remove lua_replace lua_setuservalue lua_strlen
    lua_tointeger lua_tonumber lua_tostring lua_tounsigned lua_tounsignedx lua_upvalueindex
    lua_writeline lua_writestring lua_writestringerror lua_yield
}

names! { CONSTANTS:
    LUAI_MAXSTACK LUAL_BUFFERSIZE LUAL_NUMSIZES LUA_AUTHORS LUA_COLIBNAME LUA_COPYRIGHT
    LUA_DBLIBNAME LUA_ERRERR LUA_ERRFILE LUA_ERRMEM LUA_ERRRUN LUA_ERRSYNTAX LUA_EXTRASPACE
    LUA_FILEHANDLE LUA_GCCOLLECT LUA_GCCOUNT LUA_GCCOUNTB LUA_GCGEN LUA_GCINC LUA_GCISRUNNING
    LUA_GCRESTART LUA_GCSETPAUSE LUA_GCSETSTEPMUL LUA_GCSTEP LUA_GCSTOP LUA_GNAME LUA_HOOKCALL
    LUA_HOOKCOUNT LUA_HOOKLINE LUA_HOOKRET LUA_HOOKTAILCALL LUA_IDSIZE LUA_IOLIBNAME
    LUA_LOADED_TABLE LUA_LOADLIBNAME LUA_MASKCALL LUA_MASKCOUNT LUA_MASKLINE LUA_MASKRET
    LUA_MATHLIBNAME LUA_MAXINTEGER LUA_MAXUNSIGNED LUA_MININTEGER LUA_MINSTACK LUA_MULTRET LUA_NOREF
    LUA_NUMTAGS LUA_NUMTYPES LUA_OK LUA_OPADD LUA_OPBAND LUA_OPBNOT LUA_OPBOR LUA_OPBXOR LUA_OPDIV
    LUA_OPEQ LUA_OPIDIV LUA_OPLE LUA_OPLT LUA_OPMOD LUA_OPMUL LUA_OPPOW LUA_OPSHL LUA_OPSHR
    LUA_OPSUB LUA_OPUNM LUA_OSLIBNAME LUA_PRELOAD_TABLE LUA_REFNIL LUA_REGISTRYINDEX LUA_RELEASE
    LUA_RIDX_GLOBALS LUA_RIDX_LAST LUA_RIDX_MAINTHREAD LUA_SIGNATURE LUA_STRLIBNAME LUA_TABLIBNAME
    LUA_TBOOLEAN LUA_TFUNCTION LUA_TLIGHTUSERDATA LUA_TNIL LUA_TNONE LUA_TNUMBER LUA_TSTRING
    LUA_TTABLE LUA_TTHREAD LUA_TUSERDATA LUA_UTF8LIBNAME LUA_VERSION LUA_VERSION_MAJOR
    LUA_VERSION_MINOR LUA_VERSION_NUM LUA_VERSION_RELEASE LUA_VERSION_RELEASE_NUM LUA_VERSUFFIX
    LUA_YIELD
}
