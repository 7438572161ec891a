//! From a [`Kernel`] to a cubin, through the cache on disk or NVRTC.

mod cache;
mod nvrtc;
mod search;

use orthant_core::runtime::error;

use self::cache::Cache;
#[cfg(feature = "internals")]
pub use self::nvrtc::Compiled;
pub use self::nvrtc::{Nvrtc, Target};
use crate::Result;
use crate::driver::Driver;
use crate::kernel::{FILES, Kernel};

#[derive(Clone, Debug)]
pub struct Compiler {
    nvrtc: Nvrtc,
    target: Target,
    cache: Cache,
}

impl Compiler {
    /// A compiler for cards of `capability`, or the reason why there is none.
    pub fn new(capability: u32, driver: &Driver) -> Result<Self, String> {
        let nvrtc = Nvrtc::load(capability, driver.version / 1000)?;
        let sources = FILES.iter().flat_map(|&(name, text)| [name, text]);
        let cache = Cache::new(cache::default_folder(), sources.chain([nvrtc.version().as_str()]));
        Ok(Self { nvrtc, target: Target::Cubin(capability), cache })
    }

    /// The same, but its "cubins" are PTX for an `older` capability.
    pub fn through_ptx(self, older: u32) -> Self {
        Self { target: Target::Ptx(older), ..self }
    }

    pub fn cubin(&self, kernel: Kernel) -> Result<Vec<u8>> {
        let key = nvrtc::options(kernel, self.target).join(" ") + &kernel.recipe().source();
        if let Some(cubin) = self.cache.get(&key) {
            return Ok(cubin);
        }
        let compiled = self
            .nvrtc
            .compile(kernel, self.target, &[])
            .map_err(|log| error::backend(format_args!("{kernel:?} did not compile: {log}")))?;
        log::debug!("compiled {kernel:?}: {}", compiled.log);
        if compiled.log.contains("Performance Loss") {
            log::warn!("NVRTC {} made {kernel:?} slow: install a newer one", self.nvrtc.version());
        }
        self.cache.put(&key, &compiled.cubin);
        Ok(compiled.cubin)
    }
}
