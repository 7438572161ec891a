//! NVRTC, through cudarc. It yields cubins, since an older driver may reject newer PTX.

use std::ffi::{CStr, CString, c_char};
use std::ptr;
use std::sync::OnceLock;

use cudarc::driver::sys::CUDA_VERSION;
use cudarc::nvrtc::sys::{nvrtcProgram, nvrtcResult};

use super::search;
use crate::kernel::{FILES, Kernel};
use crate::library::{Missing, probed_functions};

probed_functions!(nvrtc:
    nvrtcCompileProgram,
    nvrtcCreateProgram,
    nvrtcDestroyProgram,
    nvrtcGetCUBIN,
    nvrtcGetCUBINSize,
    nvrtcGetNumSupportedArchs,
    nvrtcGetPTX,
    nvrtcGetPTXSize,
    nvrtcGetProgramLog,
    nvrtcGetProgramLogSize,
    nvrtcGetSupportedArchs,
    nvrtcVersion,
);

/// A loaded NVRTC. Once there is one, the functions above may be called.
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

/// What a kernel is compiled to, with the capability that it is for, such as 90.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// Machine code.
    Cubin(u32),
    /// PTX, which lets tests run an older card's code on a newer one.
    Ptx(u32),
}

pub fn options(kernel: Kernel, target: Target) -> Vec<String> {
    let recipe = kernel.recipe();
    let fixed =
        ["--std=c++20", "--ptxas-options=-v", "--device-as-default-execution-space"].map(String::from);
    let architecture = match target {
        // Hopper's own instructions need its own target.
        Target::Cubin(90) => "sm_90a".into(),
        Target::Cubin(capability) => format!("sm_{capability}"),
        Target::Ptx(capability) => format!("compute_{capability}"),
    };
    let own = [format!("--gpu-architecture={architecture}"), format!("-DTHREADS={}", recipe.threads)];
    let definitions = recipe.definitions.iter().map(|(name, value)| format!("-D{name}={value}"));
    fixed.into_iter().chain(own).chain(definitions).collect()
}

fn check(result: nvrtcResult) -> Result<(), String> {
    result.result().map_err(|_| format!("NVRTC gave error {}", result as u32))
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
        unsafe { nvrtcDestroyProgram(&mut self.0) };
    }
}

impl Nvrtc {
    /// The NVRTC that cudarc finds, if it knows cards of `capability`, and a driver for CUDA `newest` can load
    /// its cubins. The error says what to install.
    pub fn load(capability: u32, newest: i32) -> Result<Self, String> {
        static PROBED: OnceLock<Result<(), Missing>> = OnceLock::new();
        let probe_or_search = || match probe() {
            Err(Missing::Library) if search::load_installed(newest) => probe(),
            probed => probed,
        };
        let fault = match *PROBED.get_or_init(probe_or_search) {
            Err(Missing::Library) => "NVRTC was not found".into(),
            Err(Missing::Function(function)) => format!("NVRTC lacks {function}"),
            Ok(()) => match Self::suited(capability, newest) {
                Ok(nvrtc) => return Ok(nvrtc),
                Err(reason) => reason,
            },
        };
        let (major, wheel) =
            if newest == 12 { (12, "nvidia-cuda-nvrtc-cu12") } else { (13, "nvidia-cuda-nvrtc") };
        // cudarc looks for the version that it was built for, and outside Windows for older ones too.
        let built_for = CUDA_VERSION / 1000;
        let rebuild = match built_for < major || (cfg!(windows) && built_for > major) {
            true => format!(", and build cudarc for it, as CUDARC_CUDA_VERSION={major}000 does"),
            false => String::new(),
        };
        Err(format!(
            "{fault}; install the latest NVRTC {major} (in the CUDA toolkit, or PyPI's {wheel}) and put its folder on the library path in place of any other NVRTC's{rebuild}"
        ))
    }

    fn suited(capability: u32, newest: i32) -> Result<Self, String> {
        let [mut major, mut minor, mut count] = [0; 3];
        // SAFETY: each call writes integers, and the list has the length that NVRTC asked for.
        let known = unsafe {
            check(nvrtcVersion(&mut major, &mut minor))?;
            check(nvrtcGetNumSupportedArchs(&mut count))?;
            let mut known = vec![0; count as usize];
            check(nvrtcGetSupportedArchs(known.as_mut_ptr())).map(|()| known)?
        };
        let fault = match major {
            ..12 => "is too old".into(),
            _ if major > newest => format!("is too new for this driver, which runs CUDA {newest}"),
            _ if !known.contains(&(capability as i32)) => {
                format!("can't compile for this card, sm_{capability}")
            }
            _ => return Ok(Self { version: [major, minor] }),
        };
        Err(format!("NVRTC {major}.{minor} {fault}"))
    }

    /// Like `13.0`.
    pub fn version(&self) -> String {
        format!("{}.{}", self.version[0], self.version[1])
    }

    /// Compiles `kernel`, with any `more` options. The error is the compiler's log.
    pub fn compile(&self, kernel: Kernel, target: Target, more: &[&str]) -> Result<Compiled, String> {
        let main: Strings = [kernel.recipe().source(), "kernel.cu".into()].into_iter().collect();
        let (names, texts): (Strings, Strings) =
            (FILES.iter().map(|file| file.0).collect(), FILES.iter().map(|file| file.1).collect());
        let options: Strings =
            options(kernel, target).iter().map(String::as_str).chain(more.iter().copied()).collect();
        let mut handle = ptr::null_mut();
        // SAFETY: every array holds as many valid strings as its count says, and outlives the calls.
        let (program, outcome) = unsafe {
            let (source, name) = (main.pointers[0], main.pointers[1]);
            check(nvrtcCreateProgram(
                &mut handle,
                source,
                name,
                FILES.len() as i32,
                texts.pointers.as_ptr(),
                names.pointers.as_ptr(),
            ))?;
            (
                Program(handle),
                nvrtcCompileProgram(handle, options.pointers.len() as i32, options.pointers.as_ptr()),
            )
        };
        let log = program.output(nvrtcGetProgramLogSize, nvrtcGetProgramLog)?;
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy().trim().to_owned();
        check(outcome).map_err(|code| format!("{code}\n{log}"))?;
        let cubin = match target {
            Target::Cubin(_) => program.output(nvrtcGetCUBINSize, nvrtcGetCUBIN)?,
            Target::Ptx(_) => program.output(nvrtcGetPTXSize, nvrtcGetPTX)?,
        };
        Ok(Compiled { cubin, log })
    }
}
