//! The dtypes of arrays, and the dispatch from one to its element type.

use orthant::{Element, Result};
use orthant_core::runtime::error;

/// A dtype, as each of the three sides names it.
#[derive(Debug, PartialEq, Eq)]
pub struct DType {
    /// NumPy's name.
    pub name: &'static str,
    pub stored: orthant::DType,
    pub bytes: usize,
    /// DLPack's `DLDataTypeCode`, if its elements are laid out as DLPack has them.
    pub dlpack_code: Option<u8>,
}

const fn row<T: Element>(name: &'static str, dlpack_code: Option<u8>) -> DType {
    DType { name, stored: T::DTYPE, bytes: size_of::<T>(), dlpack_code }
}

pub static DTYPES: &[DType] = &[
    row::<f64>("float64", Some(2)),
    row::<f32>("float32", Some(2)),
    row::<orthant::f16>("float16", Some(2)),
    row::<orthant::bf16>("bfloat16", Some(4)),
    // Ranks and positions, which are never negative, and the results of comparisons.
    row::<u32>("int32", Some(0)),
    row::<u32>("bool", None),
];

impl DType {
    pub fn named(name: &str) -> Result<&'static Self> {
        let found = DTYPES.iter().find(|dtype| dtype.name == name);
        found.ok_or_else(|| error::invalid(format_args!("there is no dtype {name:?}")))
    }

    pub fn of<T: Element>() -> &'static Self {
        DTYPES.iter().find(|dtype| dtype.stored == T::DTYPE).expect("the table has every element type")
    }
}

/// Evaluates `$body`, a `Result`, with `$T` as the type that a dtype is stored in, which must be among `$cases`.
macro_rules! dispatch {
    ($dtype:expr, $T:ident => $body:expr, [$($variant:ident: $type:ty),+]) => {
        match $dtype.stored {
            $(orthant::DType::$variant => {
                type $T = $type;
                $body
            })+
            _ => Err(orthant_core::runtime::error::invalid(format_args!("this call takes no {}", $dtype.name))),
        }
    };
}

/// For the dtypes that can be factored.
macro_rules! with_field {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::dtype::dispatch!($dtype, $T => $body, [F32: f32, F64: f64])
    };
}

/// For every dtype.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::dtype::dispatch!(
            $dtype, $T => $body, [F32: f32, F64: f64, F16: orthant::f16, Bf16: orthant::bf16, U32: u32]
        )
    };
}

pub(crate) use {dispatch, with_element, with_field};
