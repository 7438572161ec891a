//! Probes for the libraries that cudarc loads, because it panics at a missing library or function.

const _: () = assert!(
    cudarc::driver::sys::CUDA_VERSION >= 12000,
    "Orthant needs cudarc's bindings for CUDA 12 or later: build with CUDARC_CUDA_VERSION=13000"
);

/// Why a library can't be used.
#[derive(Clone, Copy, Debug)]
pub enum Missing {
    Library,
    Function(&'static str),
}

/// What a probe finds if the application has cudarc link its libraries: the linker has checked them.
#[allow(dead_code, reason = "cudarc's own functions shadow these, unless it links")]
pub mod linked {
    pub struct Library;

    impl Library {
        pub unsafe fn get<T>(&self, _name: &str) -> Result<(), T> {
            Ok(())
        }
    }

    pub unsafe fn is_culib_present() -> bool {
        true
    }

    pub unsafe fn culib() -> Library {
        Library
    }
}

/// Imports functions from `cudarc::$library::sys`, and declares the `probe` that must succeed before any is called.
macro_rules! probed_functions {
    ($library:ident: $($function:ident),+ $(,)?) => {
        #[cfg_attr(not(feature = "internals"), allow(unused_imports))]
        pub use cudarc::$library::sys::{$($function),+};

        #[allow(unused_imports, reason = "only one of the two globs is used")]
        fn probe() -> Result<(), $crate::library::Missing> {
            // No `cfg` can see cudarc's features. Its loader exists only if it loads, and then the inner glob wins.
            use $crate::library::{Missing, linked::*};
            {
                use cudarc::$library::sys::*;
                // SAFETY: loading runs only the library's initialisers, and no symbol is called.
                unsafe {
                    if !is_culib_present() {
                        return Err(Missing::Library);
                    }
                    let is_missing = |name: &&str| culib().get::<*const ()>(*name).is_err();
                    let missing = [$(stringify!($function)),+].into_iter().find(is_missing);
                    missing.map_or(Ok(()), |name| Err(Missing::Function(name)))
                }
            }
        }
    };
}
pub(crate) use probed_functions;
