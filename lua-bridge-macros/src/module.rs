//! `#[module]`: the `luaopen_` function through which Lua loads a library.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{Expr, ItemFn, LitStr};

pub fn open_function(arguments: TokenStream, function: &ItemFn) -> syn::Result<TokenStream> {
    let ident = &function.sig.ident;
    let (mut name, mut builder) = (None::<LitStr>, None::<Expr>);
    let option = syn::meta::parser(|meta| {
        let is_repeated = if meta.path.is_ident("name") {
            name.replace(meta.value()?.parse()?).is_some()
        } else if meta.path.is_ident("builder") {
            builder.replace(meta.value()?.parse()?).is_some()
        } else {
            return Err(meta.error("a module's options are `name` and `builder`"));
        };
        if is_repeated { Err(meta.error("this option is given twice")) } else { Ok(()) }
    });
    option.parse2(arguments)?;

    let name = name.unwrap_or_else(|| LitStr::new(&ident.unraw().to_string(), ident.span()));
    let is_word =
        |it: &str| !it.is_empty() && it.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    if !name.value().split('.').all(is_word) {
        let message =
            "a module's name is made of ASCII letters, digits and `_`, with dots between its parts";
        return Err(syn::Error::new(name.span(), message));
    }
    if !cfg!(feature = "module") {
        return Err(syn::Error::new(
            ident.span(),
            "a Lua module needs the `module` feature of lua-bridge",
        ));
    }

    let symbol = format_ident!("luaopen_{}", name.value().replace('.', "_"));
    let builder = builder.map_or_else(|| quote!(::lua_bridge::Env::builder()), |it| quote!(#it));
    let fill = quote_spanned!(function.sig.span()=> #ident);
    Ok(quote! {
        const _: () = {
            // A DLL names the library of each function that it imports.
            #[cfg_attr(windows, link(name = "lua54"))]
            unsafe extern "C" {}

            const __BUILDER: fn() -> ::lua_bridge::EnvBuilder = || #builder;
            const __FILL: fn(&mut ::lua_bridge::Lua, ::lua_bridge::Table) -> ::lua_bridge::Result<()> = #fill;

            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn #symbol(state: *mut ::lua_bridge::sys::lua_State) -> ::core::ffi::c_int {
                // SAFETY: only Lua calls this, and nothing here needs a drop.
                unsafe { ::lua_bridge::__private::open_module(state, #name, __BUILDER, __FILL) }
            }
        };
    })
}
