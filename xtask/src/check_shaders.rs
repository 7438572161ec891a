//! Composes, validates and translates every WGSL variant, with no GPU.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{Module, Span, TypeInner, back};
use orthant_core::gpu::params::Layout;
use orthant_shaders::{Composer, Kernel, Shader};
use rayon::prelude::*;

use crate::saved::save;

/// Direct3D 12 allows no more workgroup memory, so it never gets the variants that use more.
const DIRECT3D_WORKGROUP_BYTES: usize = 32 << 10;

#[derive(clap::Args)]
pub struct Options {
    /// A folder to write the SPIR-V, MSL and HLSL to, for each platform's own compiler
    #[arg(long)]
    save: Option<PathBuf>,
}

/// An error that starts with the template line behind `span`.
fn located(shader: &Shader, span: Option<Span>, fault: impl Into<anyhow::Error>) -> anyhow::Error {
    let origin = span.and_then(|span| shader.origin(span.to_range()?.start));
    fault.into().context(origin.map_or("in no one line".into(), |origin| format!("shaders/wgsl/{origin}")))
}

fn validate(shader: &Shader, kernel: Kernel) -> Result<(Module, ModuleInfo)> {
    let module = naga::front::wgsl::parse_str(&shader.source).map_err(|fault| {
        located(shader, fault.labels().next().map(|(span, _)| span), anyhow!("{}", fault.message()))
    })?;
    let needs = [
        (kernel.needs_f64(), Capabilities::FLOAT64),
        (kernel.needs_subgroups(), Capabilities::SUBGROUP),
        (kernel.needs_small_matrices(), Capabilities::COOPERATIVE_MATRIX),
        (
            kernel.needs_cooperative_matrices(),
            Capabilities::COOPERATIVE_MATRIX | Capabilities::SHADER_FLOAT16,
        ),
    ];
    let optional: Capabilities =
        needs.into_iter().filter_map(|(is_needed, what)| is_needed.then_some(what)).collect();
    let info = Validator::new(ValidationFlags::all(), Capabilities::default() | optional)
        .validate(&module)
        .map_err(|fault| {
        located(shader, fault.spans().last().map(|(span, _)| *span), fault.into_inner())
    })?;
    let shared = module
        .global_variables
        .iter()
        .filter(|(_, variable)| variable.space == naga::AddressSpace::WorkGroup);
    let bytes: u32 = shared.map(|(_, variable)| module.types[variable.ty].inner.size(module.to_ctx())).sum();
    ensure!(bytes as usize <= kernel.workgroup_bytes(), "it uses {bytes} bytes of workgroup memory");
    Ok((module, info))
}

/// Checks that naga puts each field of `layout`, and of the structs in it, where Rust does.
fn compare_layouts(module: &Module, layout: &'static Layout) -> Result<()> {
    for nested in layout.with_nested() {
        let Layout { name, size, align: _, fields } = *nested;
        let declared = module.types.iter().find(|(_, ty)| ty.name.as_deref() == Some(name));
        let Some(TypeInner::Struct { members, span }) = declared.map(|(_, ty)| &ty.inner) else {
            bail!("it has no struct {name}");
        };
        for (field, member) in fields.iter().zip(members) {
            let (field, rust, wgsl) = (field.name, field.offset, member.offset as usize);
            ensure!(rust == wgsl, "{name}.{field} is at byte {rust} in Rust, and at {wgsl} in WGSL");
        }
        // Padding after the outermost struct moves nothing.
        ensure!(
            nested == layout || size == *span as usize,
            "{name} has {size} bytes in Rust, and {span} in WGSL"
        );
    }
    Ok(())
}

/// naga writes a helper once for each name of a type, such as `vec2<f32>` and an alias of it, and DXC refuses that.
fn check_definitions(hlsl: &str) -> Result<()> {
    let (mut heads, mut seen) =
        (hlsl.lines().filter(|line| !line.starts_with(' ') && line.ends_with(") {")), HashSet::new());
    match heads.find(|head| !seen.insert(*head)) {
        Some(head) => {
            bail!("its HLSL has `{head}` twice; spell that type one way, or construct it from its parts")
        }
        None => Ok(()),
    }
}

/// Each translation, after its file's extension.
fn translate(module: &Module, info: &ModuleInfo, kernel: Kernel) -> Result<Vec<(&'static str, Vec<u8>)>> {
    let options = back::spv::Options { lang_version: (1, 3), ..Default::default() };
    let words = back::spv::write_vec(module, info, &options, None).context("to SPIR-V")?;
    let mut translations = vec![("spv", words.into_iter().flat_map(u32::to_le_bytes).collect())];
    if kernel.needs_f64() || kernel.needs_cooperative_matrices() {
        return Ok(translations);
    }
    let lang_version = if kernel.needs_small_matrices() { (2, 3) } else { (2, 1) };
    let options = back::msl::Options { lang_version, ..Default::default() };
    let (msl, _) = back::msl::write_string(module, info, &options, &Default::default()).context("to MSL")?;
    translations.push(("metal", msl.into_bytes()));
    if !kernel.needs_small_matrices() && kernel.workgroup_bytes() <= DIRECT3D_WORKGROUP_BYTES {
        // The backend asks for DXC, whose least shader model this is, and by default for none of these checks.
        let options = back::hlsl::Options {
            shader_model: back::hlsl::ShaderModel::V6_0,
            zero_initialize_workgroup_memory: false,
            restrict_indexing: false,
            force_loop_bounding: false,
            special_constants_binding: Some(back::hlsl::BindTarget { space: 1, ..Default::default() }),
            ..Default::default()
        };
        let mut hlsl = String::new();
        back::hlsl::Writer::new(&mut hlsl, &options, &Default::default())
            .write(module, info, None)
            .context("to HLSL")?;
        check_definitions(&hlsl)?;
        translations.push(("hlsl", hlsl.into_bytes()));
    }
    Ok(translations)
}

fn check(composer: &Composer, kernel: Kernel, options: &Options) -> Result<()> {
    let name = format!("{kernel:?}");
    let checks = || {
        let (module, info) = validate(&composer.compose(kernel)?, kernel)?;
        compare_layouts(&module, kernel.params())?;
        let translations = translate(&module, &info, kernel)?;
        let Some(folder) = &options.save else { return Ok(()) };
        translations.iter().try_for_each(|(extension, contents)| save(folder, &name, extension, contents))
    };
    checks().with_context(|| name.clone())
}

pub fn run(options: &Options) -> Result<()> {
    let (composer, kernels) = (Composer::default(), Kernel::all());
    kernels.par_iter().try_for_each(|&kernel| check(&composer, kernel, options))?;
    println!("{} shader variants are valid, and translate", kernels.len());
    Ok(())
}

#[cfg(test)]
mod tests {
    use orthant_core::gpu::params::{Params, Scalar, kernel_params};

    use super::*;

    /// The report on the first kernel, after `line` is put in as line 3 of an included file.
    fn report(line: &'static str) -> String {
        let composer = Composer::editing(move |file, text| {
            let mut lines: Vec<_> = text.lines().collect();
            if file == "common/operand.wgsl" {
                lines.insert(2, line);
            }
            lines.join("\n")
        });
        check(&composer, Kernel::all()[0], &Options { save: None })
            .map_or_else(|fault| format!("{fault:#}"), |()| "valid".into())
    }

    #[test]
    fn a_field_that_wgsl_pads_is_found() {
        kernel_params! {
            struct Misplaced { count: u32, scale: Scalar }
        }
        let compare = |real: &str| {
            let source = format!("enable wgpu_f64; alias Real = {real}; {}", Misplaced::LAYOUT.wgsl());
            let module = naga::front::wgsl::parse_str(&source).unwrap();
            compare_layouts(&module, Misplaced::LAYOUT).map_err(|fault| fault.to_string())
        };
        assert_eq!(compare("f32"), Ok(()));
        assert_eq!(compare("f64").unwrap_err(), "Misplaced.scale is at byte 4 in Rust, and at 8 in WGSL");
    }

    #[test]
    fn a_helper_that_hlsl_would_get_twice_is_found() {
        let report = report(
            "alias Two = vec2<f32>; fn twice() -> f32 { var a = Two(); var b = vec2<f32>(); return a.x + b.x; }",
        );
        assert!(report.contains("ZeroValuefloat2() {` twice"), "{report}");
    }

    #[test]
    fn a_fault_is_named_by_its_file_and_line() {
        assert_eq!(report("fn harmless() {}"), "valid");
        for broken in [
            "fn syntax( {}",
            "fn types() -> u32 { return 1.5f; }",
            "fn calls() { missing(); }",
            "fn invalid(x: vec2<u32>, y: vec3<u32>) { let z = x + y; }",
            "const TEMPLATE = {{ undefined_name }};",
        ] {
            let report = report(broken);
            assert!(report.contains("common/operand.wgsl:3:"), "{broken}: {report}");
        }
    }
}
