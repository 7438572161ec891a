//! Tables of C functions from libraries that are loaded at run time.
//!
//! They are declared here, and not taken from cudarc, whose features fix one CUDA version and one way of linking
//! for the whole program. Results are plain integers, since newer libraries have codes that no enum here would.

/// Declares a struct of function pointers, which all return a `u32`, and its `load`.
macro_rules! functions {
    ($table:ident { $($function:ident($($type:ty),* $(,)?);)+ }) => {
        #[derive(Debug)]
        #[expect(non_snake_case)]
        #[cfg_attr(not(feature = "internals"), allow(dead_code))]
        pub struct $table {
            $(pub $function: unsafe extern "C" fn($($type),*) -> u32,)+
        }

        impl $table {
            /// The functions of the library `file`, which is never unloaded; or the first that it lacks; or
            /// nothing if there is no such library.
            ///
            /// # Safety
            /// A library of that name has these functions with these types, or lacks them.
            unsafe fn load(file: &str) -> Option<Result<Self, &'static str>> {
                // SAFETY: the caller's promise. Loading runs only the library's initialisers.
                unsafe {
                    let library = std::mem::ManuallyDrop::new(libloading::Library::new(file).ok()?);
                    let table = || Ok(Self {
                        $($function: *library.get(stringify!($function)).map_err(|_| stringify!($function))?,)+
                    });
                    Some(table())
                }
            }
        }
    };
}
pub(crate) use functions;
