// ---- Values ----

// Borrows a NUL-terminated string. NULL is empty.
static inline lb_str lb_cstr(const char *text) {
    lb_str str;
    str.data = text ? text : "";
    str.len = strlen(str.data);
    return str;
}

// Borrows `len` bytes.
static inline lb_str lb_bytes(const char *data, size_t len) {
    lb_str str;
    str.data = data;
    str.len = len;
    return str;
}

// Borrows an owned string. The result is NUL-terminated, and never NULL.
static inline lb_str lb_view(lb_string string) {
    return lb_bytes(string.data ? string.data : "", string.len);
}

// Inputs of each kind. None needs a release.
static inline lb_value lb_nil(void) {
    lb_value value;
    memset(&value, 0, sizeof value);
    return value;
}

#define LB_MAKER_(name, KIND, type, member) \
    static inline lb_value name(type contents) { \
        lb_value value = lb_nil(); \
        value.kind = KIND; \
        value.as.member = contents; \
        return value; \
    }
LB_MAKER_(lb_boolean, LB_BOOLEAN, bool, boolean)
LB_MAKER_(lb_integer, LB_INTEGER, int64_t, integer)
LB_MAKER_(lb_number, LB_NUMBER, double, number)
LB_MAKER_(lb_str_value, LB_STRING, lb_str, string)
LB_MAKER_(lb_pointer, LB_POINTER, void *, pointer)
LB_MAKER_(lb_object_value, LB_OBJECT, lb_object, object)
#undef LB_MAKER_

static inline lb_value lb_text(const char *text) { return lb_str_value(lb_cstr(text)); }

// `data` stays put until the call that takes this returns.
static inline lb_value lb_typed(const char *type, const void *data) {
    lb_value value = lb_nil();
    value.kind = LB_TYPED;
    value.as.typed.type = type;
    value.as.typed.data = data;
    return value;
}

// Whether an lb_object is all zeros.
static inline bool lb_object_is_none(lb_object object) {
    return !(object.bits[0] | object.bits[1] | object.bits[2] | object.bits[3]);
}

// ---- Tables of descriptors ----

#define LB_COUNT(array) (sizeof(array) / sizeof *(array))

// An lb_param for a member of a parameter struct, named as the member is.
#define LB_PARAM(Params, member, type, mode) \
    {sizeof(lb_param), #member, type, offsetof(Params, member), mode, NULL}

// An input with a default, which is a pointer to an lb_value.
#define LB_PARAM_OR(Params, member, type, default_value) \
    {sizeof(lb_param), #member, type, offsetof(Params, member), LB_IN, default_value}

// An lb_function, from an array of lb_param; and one without parameters.
#define LB_FUNC(name, flags, thunk, Params, params) \
    {sizeof(lb_function), name, flags, thunk, params, LB_COUNT(params), sizeof(Params), \
     NULL, NULL, NULL}
#define LB_FUNC0(name, flags, thunk) \
    {sizeof(lb_function), name, flags, thunk, NULL, 0, 0, NULL, NULL, NULL}

// An lb_property, by offset; and one by a getter and an optional setter.
#define LB_FIELD(name, type, Owner, member, flags) \
    {sizeof(lb_property), name, type, offsetof(Owner, member), flags, NULL, NULL, NULL, NULL, NULL}
#define LB_ACCESSOR(name, type, get, set) \
    {sizeof(lb_property), name, type, 0, 0, get, set, NULL, NULL, NULL}

// An lb_constant that is an integer, such as an enum's entry.
#define LB_ENTRY(name, value) {sizeof(lb_constant), name, {LB_INTEGER, {value}, 0}, NULL}

// ---- Static export ----
//
// These go at file scope, with no semicolon, and run before `main`. The
// linker drops them from a static library whose object file nothing else uses.

#ifdef __cplusplus
#define LB_BEFORE_MAIN_(name) \
    static void name(void); \
    static const bool name##_ran = (name(), (void)&name##_ran, true); \
    static void name(void)
#elif defined(_MSC_VER)
// The C runtime calls each pointer in this section. The linker is told of ours, or it may drop it.
#pragma section(".CRT$XCU", read)
#ifdef _M_IX86
#define LB_KEEP_(name) __pragma(comment(linker, "/include:_" #name))
#else
#define LB_KEEP_(name) __pragma(comment(linker, "/include:" #name))
#endif
#define LB_BEFORE_MAIN_(name) \
    static void name(void); \
    extern void (*const name##_starter)(void); \
    __declspec(allocate(".CRT$XCU")) void (*const name##_starter)(void) = name; \
    LB_KEEP_(name##_starter) \
    static void name(void)
#else
#define LB_BEFORE_MAIN_(name) __attribute__((constructor)) static void name(void)
#endif

// Exports a static lb_type.
#define LB_EXPORT_TYPE(type) LB_BEFORE_MAIN_(lb_export_##type) { lb_export(&type); }

// LB_EXPORT(Library, Name, function, result, arguments...) exports a plain C function of up to six
// arguments as Host.Library.Name. The types are bare words: bool, i8 ... u64, f32, f64, pointer,
// object, text and bytes (both lb_str), cstring (const char *), and as a result, void. A string
// that the function returns is copied.
#if defined(_MSVC_TRADITIONAL) && _MSVC_TRADITIONAL
#define LB_EXPORT(...) static_assert(0, "LB_EXPORT needs /Zc:preprocessor, or /std:c11");
#else
#define LB_EXPORT(Library, Name, function, ...) \
    LB_PICK_(__VA_ARGS__, LB_EXPORT6_, LB_EXPORT5_, LB_EXPORT4_, LB_EXPORT3_, LB_EXPORT2_, \
             LB_EXPORT1_, LB_EXPORT0_, ~) \
    (lb_export_##Library##_##Name, #Library, #Name, function, __VA_ARGS__)
#endif

// The rest serves LB_EXPORT. Each word has a spelling, a C type, and a way in and out.
#define LB_WORD_bool(use) use("bool", bool, LB_SAME_, LB_STORE_)
#define LB_WORD__Bool(use) use("bool", bool, LB_SAME_, LB_STORE_)
#define LB_WORD_i8(use) use("i8", int8_t, LB_SAME_, LB_STORE_)
#define LB_WORD_i16(use) use("i16", int16_t, LB_SAME_, LB_STORE_)
#define LB_WORD_i32(use) use("i32", int32_t, LB_SAME_, LB_STORE_)
#define LB_WORD_i64(use) use("i64", int64_t, LB_SAME_, LB_STORE_)
#define LB_WORD_u8(use) use("u8", uint8_t, LB_SAME_, LB_STORE_)
#define LB_WORD_u16(use) use("u16", uint16_t, LB_SAME_, LB_STORE_)
#define LB_WORD_u32(use) use("u32", uint32_t, LB_SAME_, LB_STORE_)
#define LB_WORD_u64(use) use("u64", uint64_t, LB_SAME_, LB_STORE_)
#define LB_WORD_f32(use) use("f32", float, LB_SAME_, LB_STORE_)
#define LB_WORD_f64(use) use("f64", double, LB_SAME_, LB_STORE_)
#define LB_WORD_pointer(use) use("pointer", void *, LB_SAME_, LB_STORE_)
#define LB_WORD_object(use) use("object", lb_object, LB_SAME_, LB_STORE_)
#define LB_WORD_text(use) use("text", lb_string, lb_view, LB_STORE_STR_)
#define LB_WORD_bytes(use) use("bytes", lb_string, lb_view, LB_STORE_STR_)
#define LB_WORD_cstring(use) use("text", lb_string, LB_CSTRING_, LB_STORE_CSTRING_)
#define LB_WORD_void(use) use(NULL, char, LB_SAME_, LB_DISCARD_)
#define LB_SPELLING_(spelling, type, load, store) spelling
#define LB_TYPE_(spelling, type, load, store) type
#define LB_LOADER_(spelling, type, load, store) load
#define LB_STORER_(spelling, type, load, store) store
#define LB_SAME_(value) (value)
#define LB_CSTRING_(string) lb_view(string).data
#define LB_STORE_(place, value) ((place) = (value), LB_OK)
#define LB_STORE_STR_(place, value) lb_string_set(&(place), value)
#define LB_STORE_CSTRING_(place, value) lb_string_set(&(place), lb_cstr(value))
#define LB_DISCARD_(place, value) ((void)(place), (void)(value), LB_OK)
#define LB_PICK_(r, a, b, c, d, e, f, chosen, ...) chosen
#define LB_UNWRAP_(...) __VA_ARGS__
#define LB_MEMBER_(word, name) LB_WORD_##word(LB_TYPE_) name;
#define LB_LOAD_(word, name) LB_WORD_##word(LB_LOADER_)(lb_p->name)
#define LB_INPUT_(id, word, name) LB_PARAM(struct id, name, LB_WORD_##word(LB_SPELLING_), LB_IN),

#define LB_EXPORT_(id, library, label, function, r, members, arguments, inputs) \
    struct id { members LB_MEMBER_(r, result) }; \
    static lb_status id##_thunk(lb_env *lb_e, void *lb_s, void *lb_buffer, void *lb_d) { \
        struct id *lb_p = (struct id *)lb_buffer; \
        (void)lb_e, (void)lb_s, (void)lb_d; \
        return LB_WORD_##r(LB_STORER_)(lb_p->result, function arguments); \
    } \
    LB_BEFORE_MAIN_(id##_register) { \
        static const lb_param lb_params[] = { \
            LB_UNWRAP_ inputs LB_PARAM(struct id, result, LB_WORD_##r(LB_SPELLING_), LB_RETURN)}; \
        static lb_function lb_f = LB_FUNC(label, 0, id##_thunk, struct id, lb_params); \
        static lb_type lb_t; \
        if (!lb_params[lb_f.param_count - 1].type) lb_f.param_count--; \
        lb_t.size = sizeof lb_t; \
        lb_t.name = library; \
        lb_t.category = LB_LIBRARY; \
        lb_t.functions = &lb_f; \
        lb_t.function_count = 1; \
        lb_export(&lb_t); \
    }
#define LB_EXPORT0_(id, library, label, function, r) \
    LB_EXPORT_(id, library, label, function, r, \
               , \
               (), \
               ())
#define LB_EXPORT1_(id, library, label, function, r, A) \
    LB_EXPORT_(id, library, label, function, r, \
               LB_MEMBER_(A, arg1), \
               (LB_LOAD_(A, arg1)), \
               (LB_INPUT_(id, A, arg1)))
#define LB_EXPORT2_(id, library, label, function, r, A, B) \
    LB_EXPORT_(id, library, label, function, r, \
               LB_MEMBER_(A, arg1) LB_MEMBER_(B, arg2), \
               (LB_LOAD_(A, arg1), LB_LOAD_(B, arg2)), \
               (LB_INPUT_(id, A, arg1) LB_INPUT_(id, B, arg2)))
#define LB_EXPORT3_(id, library, label, function, r, A, B, C) \
    LB_EXPORT_(id, library, label, function, r, \
               LB_MEMBER_(A, arg1) LB_MEMBER_(B, arg2) LB_MEMBER_(C, arg3), \
               (LB_LOAD_(A, arg1), LB_LOAD_(B, arg2), LB_LOAD_(C, arg3)), \
               (LB_INPUT_(id, A, arg1) LB_INPUT_(id, B, arg2) LB_INPUT_(id, C, arg3)))
#define LB_EXPORT4_(id, library, label, function, r, A, B, C, D) \
    LB_EXPORT_(id, library, label, function, r, \
               LB_MEMBER_(A, arg1) LB_MEMBER_(B, arg2) LB_MEMBER_(C, arg3) \
               LB_MEMBER_(D, arg4), \
               (LB_LOAD_(A, arg1), LB_LOAD_(B, arg2), LB_LOAD_(C, arg3), \
               LB_LOAD_(D, arg4)), \
               (LB_INPUT_(id, A, arg1) LB_INPUT_(id, B, arg2) LB_INPUT_(id, C, arg3) \
               LB_INPUT_(id, D, arg4)))
#define LB_EXPORT5_(id, library, label, function, r, A, B, C, D, E) \
    LB_EXPORT_(id, library, label, function, r, \
               LB_MEMBER_(A, arg1) LB_MEMBER_(B, arg2) LB_MEMBER_(C, arg3) \
               LB_MEMBER_(D, arg4) LB_MEMBER_(E, arg5), \
               (LB_LOAD_(A, arg1), LB_LOAD_(B, arg2), LB_LOAD_(C, arg3), \
               LB_LOAD_(D, arg4), LB_LOAD_(E, arg5)), \
               (LB_INPUT_(id, A, arg1) LB_INPUT_(id, B, arg2) LB_INPUT_(id, C, arg3) \
               LB_INPUT_(id, D, arg4) LB_INPUT_(id, E, arg5)))
#define LB_EXPORT6_(id, library, label, function, r, A, B, C, D, E, F) \
    LB_EXPORT_(id, library, label, function, r, \
               LB_MEMBER_(A, arg1) LB_MEMBER_(B, arg2) LB_MEMBER_(C, arg3) \
               LB_MEMBER_(D, arg4) LB_MEMBER_(E, arg5) LB_MEMBER_(F, arg6), \
               (LB_LOAD_(A, arg1), LB_LOAD_(B, arg2), LB_LOAD_(C, arg3), \
               LB_LOAD_(D, arg4), LB_LOAD_(E, arg5), LB_LOAD_(F, arg6)), \
               (LB_INPUT_(id, A, arg1) LB_INPUT_(id, B, arg2) LB_INPUT_(id, C, arg3) \
               LB_INPUT_(id, D, arg4) LB_INPUT_(id, E, arg5) LB_INPUT_(id, F, arg6)))

#endif // LUA_BRIDGE_H
