//! NVRTC, loaded at run time. It yields cubins, since an older driver may reject newer PTX.

use std::ffi::{CStr, CString, c_char};
use std::ptr;

use cudarc::nvrtc::sys::{self, nvrtcProgram, nvrtcResult};

use crate::driver::missing_symbol;
use crate::kernel::{FILES, Kernel};

const INSTALL: &str = "install NVRTC 12 or 13 (in the CUDA toolkit, or PyPI's nvidia-cuda-nvrtc) and put its folder on the library path";

const SYMBOLS: &[&str] = &[
    "nvrtcCompileProgram",
    "nvrtcCreateProgram",
    "nvrtcDestroyProgram",
    "nvrtcGetCUBIN",
    "nvrtcGetCUBINSize",
    "nvrtcGetNumSupportedArchs",
    "nvrtcGetProgramLog",
    "nvrtcGetProgramLogSize",
    "nvrtcGetSupportedArchs",
    "nvrtcVersion",
];

/// Proof that NVRTC is loaded and has every function used here.
#[derive(Clone, Copy, Debug)]
pub struct Nvrtc {
    version: [i32; 2],
}

/// A compiled kernel.
#[derive(Debug)]
pub struct Compiled {
    /// The machine code.
    pub cubin: Vec<u8>,
    /// Warnings, and the assembler's count of registers and spills.
    pub log: String,
}

pub fn options(kernel: Kernel, capability: u32) -> Vec<String> {
    let recipe = kernel.recipe();
    let fixed =
        ["--std=c++20", "--ptxas-options=-v", "--device-as-default-execution-space"].map(String::from);
    // Hopper's own instructions need its own target.
    let suffix = if capability == 90 { "a" } else { "" };
    let own =
        [format!("--gpu-architecture=sm_{capability}{suffix}"), format!("-DTHREADS={}", recipe.threads)];
    let definitions = recipe.definitions.iter().map(|(name, value)| format!("-D{name}={value}"));
    fixed.into_iter().chain(own).chain(definitions).collect()
}

fn check(result: nvrtcResult) -> Result<(), String> {
    if result == nvrtcResult::NVRTC_SUCCESS { Ok(()) } else { Err(format!("{result:?}")) }
}

/// C strings, and the array of pointers to them.
struct Strings {
    _owned: Vec<CString>,
    pointers: Vec<*const c_char>,
}

impl<T: AsRef<str>> FromIterator<T> for Strings {
    fn from_iter<I: IntoIterator<Item = T>>(strings: I) -> Self {
        let owned: Vec<_> = strings
            .into_iter()
            .map(|text| CString::new(text.as_ref()).expect("sources hold no NUL"))
            .collect();
        Self { pointers: owned.iter().map(|text| text.as_ptr()).collect(), _owned: owned }
    }
}

struct Program(nvrtcProgram);

impl Program {
    /// One of the program's outputs, given NVRTC's functions for its size and its bytes.
    fn output(
        &self,
        size: unsafe fn(nvrtcProgram, *mut usize) -> nvrtcResult,
        bytes: unsafe fn(nvrtcProgram, *mut c_char) -> nvrtcResult,
    ) -> Result<Vec<u8>, String> {
        let mut len = 0;
        // SAFETY: the program is alive, and the buffer has the size that NVRTC asked for.
        unsafe {
            check(size(self.0, &mut len))?;
            let mut output = vec![0u8; len];
            check(bytes(self.0, output.as_mut_ptr().cast())).map(|()| output)
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is alive, and is not used again.
        unsafe { sys::nvrtcDestroyProgram(&mut self.0) };
    }
}

impl Nvrtc {
    /// Loads the library, or says what to install.
    pub fn load() -> Result<Self, String> {
        // SAFETY: loading runs only NVRTC's initialisers. cudarc panics on a missing library or
        // function, so each is looked for before it is used.
        unsafe {
            if !sys::is_culib_present() {
                return Err(format!("NVRTC was not found; {INSTALL}"));
            }
            if let Some(symbol) = missing_symbol(sys::culib(), SYMBOLS) {
                return Err(format!("this NVRTC lacks {symbol}; {INSTALL}"));
            }
            let [mut major, mut minor] = [0; 2];
            check(sys::nvrtcVersion(&mut major, &mut minor))?;
            if major < 12 {
                return Err(format!("NVRTC {major}.{minor} is too old; {INSTALL}"));
            }
            Ok(Self { version: [major, minor] })
        }
    }

    /// Like `13.0`.
    pub fn version(&self) -> String {
        format!("{}.{}", self.version[0], self.version[1])
    }

    pub(super) fn check_knows(&self, capability: u32) -> Result<(), String> {
        let mut count = 0;
        // SAFETY: the list has the length that NVRTC asked for.
        let known = unsafe {
            check(sys::nvrtcGetNumSupportedArchs(&mut count))?;
            let mut known = vec![0; count as usize];
            check(sys::nvrtcGetSupportedArchs(known.as_mut_ptr())).map(|()| known)?
        };
        if known.contains(&(capability as i32)) {
            return Ok(());
        }
        Err(format!(
            "NVRTC {} can't compile for this card, sm_{capability}; install a newer NVRTC",
            self.version()
        ))
    }

    /// Compiles `kernel` for cards of `capability`, such as 90. The error is the compiler's log.
    pub fn compile(&self, kernel: Kernel, capability: u32) -> Result<Compiled, String> {
        let main: Strings =
            [format!("#include \"{}\"", kernel.recipe().file), "kernel.cu".into()].into_iter().collect();
        let (names, texts): (Strings, Strings) =
            (FILES.iter().map(|file| file.0).collect(), FILES.iter().map(|file| file.1).collect());
        let options: Strings = options(kernel, capability).into_iter().collect();
        let mut handle = ptr::null_mut();
        // SAFETY: every array holds as many valid strings as its count says, and outlives the calls.
        let (program, outcome) = unsafe {
            let (source, name) = (main.pointers[0], main.pointers[1]);
            check(sys::nvrtcCreateProgram(
                &mut handle,
                source,
                name,
                FILES.len() as i32,
                texts.pointers.as_ptr(),
                names.pointers.as_ptr(),
            ))?;
            (
                Program(handle),
                sys::nvrtcCompileProgram(handle, options.pointers.len() as i32, options.pointers.as_ptr()),
            )
        };
        let log = program.output(sys::nvrtcGetProgramLogSize, sys::nvrtcGetProgramLog)?;
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy().trim().to_owned();
        check(outcome).map_err(|code| format!("{code}\n{log}"))?;
        Ok(Compiled { cubin: program.output(sys::nvrtcGetCUBINSize, sys::nvrtcGetCUBIN)?, log })
    }
}
