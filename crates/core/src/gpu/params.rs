//! A kernel's parameters are declared once, with [`kernel_params!`], and the CUDA or WGSL struct is made from that.
//!
//! The two layouts are still computed by different compilers. The CUDA text asserts every size and
//! offset, and `cargo xtask check-shaders` compares them with naga's.

use std::fmt::{Debug, Write};
use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use crate::backend::Real;

/// Declares `repr(C)` structs with public fields, whose default is all zeros, and implements [`Params`] for each.
///
/// The kernel's struct has the same name and fields. In WGSL it is a uniform, so a nested struct or an array
/// must start on 16 bytes and a [`Scalar`] on 8; derive `Pod` there too, which rules out padding.
#[doc(hidden)]
#[macro_export]
macro_rules! kernel_params {
    ($($(#[$meta:meta])* $vis:vis struct $name:ident { $($(#[$doc:meta])* $field:ident: $ty:ty),+ $(,)? })+) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug)]
        #[repr(C)]
        #[allow(missing_docs)]
        $vis struct $name {
            $($(#[$doc])* pub $field: $ty),+
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $crate::gpu::params::Value::zero()),+ }
            }
        }

        impl $crate::gpu::params::Params for $name {
            const LAYOUT: &$crate::gpu::params::Layout = &$crate::gpu::params::Layout {
                name: stringify!($name),
                size: size_of::<Self>(),
                align: align_of::<Self>(),
                fields: &[$($crate::gpu::params::Field {
                    name: stringify!($field),
                    offset: ::std::mem::offset_of!(Self, $field),
                    ty: <$ty as $crate::gpu::params::Value>::TYPE,
                }),+],
            };
        }
    )+};
}

pub use kernel_params;

/// A struct that kernels share with the host.
pub trait Params: Copy + Debug + Default + Send + 'static {
    /// How Rust lays it out.
    const LAYOUT: &Layout;
}

/// What a field can hold.
pub trait Value: Copy {
    /// How a kernel declares it.
    const TYPE: Type;

    /// All zeros.
    fn zero() -> Self;
}

/// The type of a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// A number, or `void`. Kernels use Rust's names for numbers.
    Named(&'static str),
    /// See [`Scalar`].
    Scalar,
    /// See [`Pointer`].
    Pointer(&'static Type),
    /// In WGSL, one of two to four numbers is a vector, since a uniform's arrays have a stride of 16 bytes.
    Array(&'static Type, usize),
    /// A nested struct.
    Struct(&'static Layout),
}

/// One field of a [`Layout`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// Its name in both languages.
    pub name: &'static str,
    /// In bytes.
    pub offset: usize,
    /// What it holds.
    pub ty: Type,
}

/// A struct, as Rust lays it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Its name in both languages.
    pub name: &'static str,
    /// In bytes.
    pub size: usize,
    /// In bytes.
    pub align: usize,
    /// In order.
    pub fields: &'static [Field],
}

/// A CUDA device address. The default is null.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Pointer<T = ()>(u64, PhantomData<T>);

impl<T> Pointer<T> {
    /// Whether it points nowhere.
    pub fn is_null(self) -> bool {
        self.0 == 0
    }
}

impl<T> From<u64> for Pointer<T> {
    fn from(address: u64) -> Self {
        Self(address, PhantomData)
    }
}

/// A shader's `Real`, in 8 bytes whichever type that is.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(transparent)]
pub struct Scalar([u32; 2]);

impl Scalar {
    /// `value`, for a shader that computes in `real`.
    pub fn new(value: f64, real: Real) -> Self {
        Self(match real {
            Real::F32 => [(value as f32).to_bits(), 0],
            Real::F64 => bytemuck::cast(value),
        })
    }
}

macro_rules! values {
    ($([$($generics:tt)*] $ty:ty: $declared:expr, $zero:expr;)+) => {$(
        impl<$($generics)*> Value for $ty {
            const TYPE: Type = $declared;

            fn zero() -> Self {
                $zero
            }
        }
    )+};
}

values! {
    [] (): Type::Named("void"), {};
    [] u16: Type::Named("u16"), 0;
    [] u32: Type::Named("u32"), 0;
    [] u64: Type::Named("u64"), 0;
    [] i32: Type::Named("i32"), 0;
    [] i64: Type::Named("i64"), 0;
    [] f32: Type::Named("f32"), 0.0;
    [] f64: Type::Named("f64"), 0.0;
    [] Scalar: Type::Scalar, Self([0; 2]);
    [T: Value] Pointer<T>: Type::Pointer(&T::TYPE), 0.into();
    [T: Value, const N: usize] [T; N]: Type::Array(&T::TYPE, N), [T::zero(); N];
    [T: Params] T: Type::Struct(T::LAYOUT), T::default();
}

impl Type {
    /// The declaration of `name` in C++.
    fn cuda(self, name: &str) -> String {
        match self {
            Self::Named(ty) | Self::Struct(&Layout { name: ty, .. }) => format!("{ty} {name}"),
            Self::Scalar => unreachable!("CUDA kernels take an f64"),
            Self::Pointer(target) => target.cuda(&format!("(*{name})")),
            Self::Array(element, len) => element.cuda(&format!("{name}[{len}]")),
        }
    }

    fn wgsl(self) -> String {
        match self {
            Self::Named(name) | Self::Struct(&Layout { name, .. }) => name.into(),
            Self::Scalar => "Real".into(),
            Self::Pointer(_) => unreachable!("shaders have bindings, and no addresses"),
            Self::Array(Self::Named(number), len @ 2..=4) => format!("vec{len}<{number}>"),
            Self::Array(element, len) => format!("array<{}, {len}>", element.wgsl()),
        }
    }

    fn collect_structs(self, found: &mut Vec<&'static Layout>) {
        match self {
            Self::Pointer(inner) | Self::Array(inner, _) => inner.collect_structs(found),
            Self::Struct(layout) if !found.contains(&layout) => {
                layout.fields.iter().for_each(|field| field.ty.collect_structs(found));
                found.push(layout);
            }
            Self::Named(_) | Self::Scalar | Self::Struct(_) => {}
        }
    }
}

impl Layout {
    /// This struct and all that it names, each after those that it needs.
    pub fn with_nested(&'static self) -> Vec<&'static Self> {
        let mut found = Vec::new();
        Type::Struct(self).collect_structs(&mut found);
        found
    }

    /// The struct in CUDA C++. It compiles only if its layout there is the same.
    pub fn cuda(&self) -> String {
        let Self { name, size, align, fields } = self;
        let (mut members, mut checks) =
            (String::new(), format!("static_assert(sizeof({name}) == {size});\n"));
        for Field { name: field, offset, ty } in *fields {
            _ = writeln!(members, "    {};", ty.cuda(field));
            _ = writeln!(checks, "static_assert(OFFSET_OF({name}, {field}) == {offset});");
        }
        format!("struct alignas({align}) {name} {{\n{members}}};\n{checks}")
    }

    /// The struct in WGSL.
    pub fn wgsl(&self) -> String {
        let mut members = String::new();
        for Field { name, offset: _, ty } in self.fields {
            let size = if *ty == Type::Scalar { "@size(8) " } else { "" };
            _ = writeln!(members, "    {size}{name}: {},", ty.wgsl());
        }
        format!("struct {} {{\n{members}}}\n", self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    kernel_params! {
        struct Inner { sizes: [u32; 4] }
        struct Padded { flag: u32, target: Pointer<Inner>, grid: [[Inner; 3]; 2] }
        struct Uniform { inner: [Inner; 2], words: [[u32; 4]; 5], scale: Scalar }
    }

    #[test]
    fn cuda_asserts_the_offsets_that_padding_gives() {
        let text = Padded::LAYOUT.cuda();
        for part in ["Inner (*target);", "Inner grid[2][3];", "(Padded, target) == 8)", "(Padded) == 112)"] {
            assert!(text.contains(part), "{part} is not in {text}");
        }
        assert_eq!(Padded::LAYOUT.with_nested(), [Inner::LAYOUT, Padded::LAYOUT]);
    }

    #[test]
    fn wgsl_has_vectors_for_short_arrays_of_numbers() {
        let members =
            "    inner: array<Inner, 2>,\n    words: array<vec4<u32>, 5>,\n    @size(8) scale: Real,\n";
        assert_eq!(Uniform::LAYOUT.wgsl(), format!("struct Uniform {{\n{members}}}\n"));
    }
}
