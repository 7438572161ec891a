//! C libraries, loaded at run time.

use anyhow::{Context, Result};

#[derive(Debug)]
pub struct Library {
    /// Never unloaded, since these libraries leave threads running.
    handle: &'static libloading::Library,
    /// Some builds put this before each name.
    prefix: &'static str,
}

impl Library {
    /// The first of `names` that loads.
    pub fn load(names: &[&str]) -> Result<Self> {
        // SAFETY: loading runs only the library's initialisers.
        let handle = names.iter().find_map(|&name| unsafe { libloading::Library::new(name) }.ok());
        Ok(Self {
            handle: Box::leak(Box::new(
                handle.with_context(|| format!("can't load {}", names.join(" or ")))?,
            )),
            prefix: "",
        })
    }

    /// Uses `prefix` if the library has `symbol` under it.
    pub fn with_prefix_if(self, prefix: &'static str, symbol: &str) -> Self {
        let prefixed = Self { prefix, ..self };
        // SAFETY: the address is only looked up.
        if unsafe { prefixed.function::<*const ()>(symbol) }.is_ok() { prefixed } else { self }
    }

    /// # Safety
    /// `F` is the function's type.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        let name = format!("{}{name}", self.prefix);
        // SAFETY: the caller's promise.
        Ok(*unsafe { self.handle.get::<F>(name.as_str()) }
            .with_context(|| format!("the library lacks {name}"))?)
    }
}

/// Looks up a C function of the type written here.
macro_rules! function {
    ($library:expr, $name:expr, fn($($type:ty),*) $(-> $result:ty)?) => {
        $library.function::<unsafe extern "C" fn($($type),*) $(-> $result)?>($name)?
    };
}
pub(crate) use function;
