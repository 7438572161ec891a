use std::fmt;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, UndefinedBehavior};
use orthant_core::gpu::params::{Layout, Params, Type};

use crate::Kernel;
use crate::params::Operand;

macro_rules! files {
    ($($name:literal),+ $(,)?) => { [$(($name, include_str!(concat!("../wgsl/", $name)))),+] };
}

const FILES: &[(&str, &str)] = &files![
    "common/access.wgsl",
    "common/activations.wgsl",
    "common/formats.wgsl",
    "common/operand.wgsl",
    "common/polynomial.wgsl",
    "common/real.wgsl",
    "complex/copy.wgsl",
    "complex/numbers.wgsl",
    "copy.wgsl",
    "elementwise/aligned_inputs.wgsl",
    "elementwise/any_inputs.wgsl",
    "elementwise/fold.wgsl",
    "elementwise/functions.wgsl",
    "elementwise/gather.wgsl",
    "elementwise/map.wgsl",
    "elementwise/merge.wgsl",
    "elementwise/place.wgsl",
    "elementwise/program.wgsl",
    "elementwise/reduce.wgsl",
    "elementwise/scatter.wgsl",
    "elementwise/state.wgsl",
    "elementwise/sum.wgsl",
    "elementwise/values.wgsl",
    "panels/chain.wgsl",
    "panels/check.wgsl",
    "panels/cholesky.wgsl",
    "panels/cholesky_cyclic.wgsl",
    "panels/cyclic.wgsl",
    "panels/estimate.wgsl",
    "panels/lu.wgsl",
    "panels/lu_cyclic.wgsl",
    "panels/lu_rows.wgsl",
    "panels/lu_strips.wgsl",
    "panels/mailbox.wgsl",
    "panels/numbers.wgsl",
    "panels/permutation.wgsl",
    "panels/qr.wgsl",
    "panels/qr_cyclic.wgsl",
    "panels/qr_strips.wgsl",
    "panels/qr_tiny.wgsl",
    "panels/reflection.wgsl",
    "panels/scalars.wgsl",
    "panels/solve.wgsl",
    "panels/solver.wgsl",
    "panels/strips.wgsl",
    "panels/swap.wgsl",
    "panels/tile.wgsl",
    "panels/whole.wgsl",
    "gemm/blocks.wgsl",
    "gemm/cooperative.wgsl",
    "gemm/epilogue.wgsl",
    "gemm/finish_split_k.wgsl",
    "gemm/gemv.wgsl",
    "gemm/place.wgsl",
    "gemm/small_matrices.wgsl",
    "gemm/thread_group.wgsl",
    "gemm/tiled.wgsl",
    "gemm/sort_rows.wgsl",
    "layers/attention.wgsl",
    "layers/attention_cooperative.wgsl",
    "layers/merge.wgsl",
    "layers/normalise.wgsl",
    "layers/partials.wgsl",
    "layers/quads.wgsl",
    "layers/rope.wgsl",
    "quant/decode.wgsl",
    "quant/gemv.wgsl",
    "quant/group.wgsl",
    "quant/prepare.wgsl",
    "quant/round.wgsl",
    "quant/table.wgsl",
    "spectral/condense.wgsl",
    "spectral/jacobi.wgsl",
    "spectral/reflect.wgsl",
    "spectral/secular.wgsl",
];

/// Each line of WGSL ends in a comment that starts with this and names its file and line.
const MARK: &str = "/*@";

/// A line of a template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The path under `wgsl/`.
    pub file: String,
    /// From 1.
    pub line: usize,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// A template that could not be rendered.
#[derive(Clone, Debug)]
pub struct TemplateError {
    /// Where the fault is.
    pub origin: Option<Origin>,
    /// What it is.
    pub message: String,
}

impl fmt::Display for TemplateError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.origin {
            Some(origin) => write!(f, "{origin}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for TemplateError {}

impl From<minijinja::Error> for TemplateError {
    fn from(error: minijinja::Error) -> Self {
        // A fault in an included file is the innermost cause.
        let mut cause = &error;
        while let Some(inner) = std::error::Error::source(cause).and_then(|inner| inner.downcast_ref()) {
            cause = inner;
        }
        Self {
            origin: cause.name().zip(cause.line()).map(|(file, line)| Origin { file: file.into(), line }),
            message: format!("{}: {}", cause.kind(), cause.detail().unwrap_or("in the template")),
        }
    }
}

/// The WGSL of one kernel. Its entry point is `main`.
#[derive(Clone, Debug)]
pub struct Shader {
    /// The whole module.
    pub source: String,
}

impl Shader {
    /// The template line that made the byte at `offset` of the source.
    pub fn origin(&self, offset: usize) -> Option<Origin> {
        let (_, mark) = self.source.get(offset..)?.split_once(MARK)?;
        let (file, line) = mark.split_once("*/")?.0.split_once(':')?;
        Some(Origin { file: file.into(), line: line.parse().ok()? })
    }
}

/// Renders kernels from the templates, each of which it parses when it is first used.
#[derive(Debug)]
pub struct Composer(Environment<'static>);

impl Default for Composer {
    fn default() -> Self {
        Self::editing(|_, text| text.into())
    }
}

impl Composer {
    /// A composer that passes each template's name and text through `edit`, to test the checker.
    pub fn editing(edit: impl Fn(&str, &str) -> String + Send + Sync + 'static) -> Self {
        let mut environment = Environment::new();
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
        environment.set_syntax(syntax.expect("the delimiters are the default ones"));
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_loader(move |name| {
            Ok(FILES.iter().find(|(file, _)| *file == name).map(|(_, text)| marked(name, &edit(name, text))))
        });
        Self(environment)
    }

    /// The shader for `kernel`.
    pub fn compose(&self, kernel: Kernel) -> Result<Shader, TemplateError> {
        let (file, context) = kernel.template();
        let mut source = self.0.get_template(file)?.render(context)? + "\n";
        // WGSL's declarations can come in any order, but its `enable` directives must come first.
        source.extend(kernel.params().with_nested().into_iter().map(Layout::wgsl));
        Ok(Shader { source: source + &unknown(kernel.params()) })
    }
}

/// The WGSL function that hides a constant from the driver's compiler, behind the `zero` of an operand.
fn unknown(params: &Layout) -> String {
    let operand = params.fields.iter().find(|field| field.ty == Type::Struct(Operand::LAYOUT));
    let hidden = operand.map_or(String::new(), |field| format!(" | params.{}.zero", field.name));
    format!("fn unknown(bits: u32) -> u32 {{ return bits{hidden}; }}\n")
}

fn marked(name: &str, text: &str) -> String {
    let mark = |(index, line): (usize, &str)| {
        if line.ends_with("%}") || line.ends_with("#}") || line.is_empty() {
            format!("{line}\n")
        } else {
            format!("{line} {MARK}{name}:{}*/\n", index + 1)
        }
    };
    text.lines().enumerate().map(mark).collect()
}
