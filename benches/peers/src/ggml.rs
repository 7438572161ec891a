//! ggml's product of one row with quantised weights, on the CPU.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

use anyhow::{Context, Result, ensure};

use crate::library::{Library, function};

type Handle = *mut c_void;

#[repr(C)]
struct Options {
    bytes: usize,
    memory: Handle,
    no_alloc: bool,
}

/// ggml's number for `f32`.
const F32: c_int = 0;

/// The two libraries, from the folder that `ORTHANT_GGML` names.
#[derive(Debug)]
pub struct Ggml {
    base: Library,
    cpu: Library,
}

/// Computes with the copy of the weights that it is given the number of, and fills the slice if there is one.
pub type Gemv = Box<dyn Fn(usize, Option<&mut [f32]>) -> Result<()>>;

impl Ggml {
    /// Loads it.
    pub fn load() -> Result<Self> {
        let folder = std::env::var("ORTHANT_GGML")
            .context("ORTHANT_GGML names no folder with ggml's libraries, built for this host")?;
        let load = |name: &str| Library::load(&[&format!("{folder}/libggml-{name}.so")]);
        let ggml = Self { base: load("base")?, cpu: load("cpu")? };
        extern "C" fn ignore(_: c_int, _: *const c_char, _: Handle) {}
        // SAFETY: this is the function's type.
        unsafe {
            function!(ggml.base, "ggml_log_set", fn(extern "C" fn(c_int, *const c_char, Handle), Handle))(
                ignore,
                null_mut(),
            )
        };
        Ok(ggml)
    }

    /// The kinds of memory that ggml can keep weights in: the plain one, and those that rearrange them.
    fn memories(&self) -> Result<Vec<Handle>> {
        // SAFETY: these are the functions' types, and the list ends with a null.
        unsafe {
            let registry = function!(self.cpu, "ggml_backend_cpu_reg", fn() -> Handle)();
            let device =
                function!(self.base, "ggml_backend_reg_dev_get", fn(Handle, usize) -> Handle)(registry, 0);
            type List = Option<unsafe extern "C" fn(Handle) -> *const Handle>;
            let find =
                function!(self.base, "ggml_backend_reg_get_proc_address", fn(Handle, *const c_char) -> List);
            let list = find(registry, c"ggml_backend_dev_get_extra_bufts".as_ptr())
                .context("ggml is too old")?(device);
            let plain = function!(self.base, "ggml_backend_cpu_buffer_type", fn() -> Handle)();
            Ok([plain]
                .into_iter()
                .chain((0..).map(|index| *list.add(index)).take_while(|kind| !kind.is_null()))
                .collect())
        }
    }

    /// A product for each kind of memory that can hold `copies` of `blocks`, which are `n` rows of ggml's type
    /// `kind`. Their memory is never freed.
    pub fn gemvs(
        &self,
        kind: c_int,
        blocks: &[u8],
        copies: usize,
        x: &[f32],
        n: usize,
        threads: usize,
    ) -> Result<Vec<Gemv>> {
        let (base, mut gemvs) = (&self.base, Vec::<Gemv>::new());
        // SAFETY: these are the functions' types, and each copy is as long as its tensor.
        unsafe {
            let context = |init: unsafe extern "C" fn(Options) -> Handle| {
                init(Options { bytes: 1 << 20, memory: null_mut(), no_alloc: true })
            };
            let init = function!(base, "ggml_init", fn(Options) -> Handle);
            let tensor = function!(base, "ggml_new_tensor_2d", fn(Handle, c_int, i64, i64) -> Handle);
            let allocate =
                function!(base, "ggml_backend_alloc_ctx_tensors_from_buft", fn(Handle, Handle) -> Handle);
            let set = function!(base, "ggml_backend_tensor_set", fn(Handle, *const u8, usize, usize));
            let get = function!(base, "ggml_backend_tensor_get", fn(Handle, *mut f32, usize, usize));
            let compute = function!(base, "ggml_backend_graph_compute", fn(Handle, Handle) -> c_int);
            let (backend, memories) =
                (function!(self.cpu, "ggml_backend_cpu_init", fn() -> Handle)(), self.memories()?);
            function!(self.cpu, "ggml_backend_cpu_set_n_threads", fn(Handle, c_int))(
                backend,
                threads as c_int,
            );
            'memories: for &memory in &memories {
                let mut graphs = Vec::new();
                for _ in 0..copies {
                    let (for_weights, for_rest) = (context(init), context(init));
                    let weights = tensor(for_weights, kind, x.len() as i64, n as i64);
                    let input = tensor(for_rest, F32, x.len() as i64, 1);
                    let out = function!(base, "ggml_mul_mat", fn(Handle, Handle, Handle) -> Handle)(
                        for_rest, weights, input,
                    );
                    ensure!(
                        !allocate(for_weights, memory).is_null()
                            && !allocate(for_rest, memories[0]).is_null(),
                        "ggml has no memory"
                    );
                    if !function!(base, "ggml_backend_supports_op", fn(Handle, Handle) -> bool)(backend, out)
                    {
                        continue 'memories;
                    }
                    set(weights, blocks.as_ptr(), 0, blocks.len());
                    set(input, x.as_ptr().cast(), 0, size_of_val(x));
                    let graph = function!(base, "ggml_new_graph", fn(Handle) -> Handle)(for_rest);
                    function!(base, "ggml_build_forward_expand", fn(Handle, Handle))(graph, out);
                    graphs.push((graph, out));
                }
                gemvs.push(Box::new(move |copy, into| {
                    let (graph, out) = graphs[copy % graphs.len()];
                    ensure!(compute(backend, graph) == 0, "ggml failed");
                    into.into_iter().for_each(|into| get(out, into.as_mut_ptr(), 0, size_of_val(into)));
                    Ok(())
                }));
            }
        }
        Ok(gemvs)
    }
}
