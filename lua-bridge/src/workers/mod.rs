//! `Env`s on threads of their own.
