//! The checks and routing behind `read`, `write` and `copy_from`.

use crate::algorithms::{complex, evaluate, rows};
use crate::backend::{Format, Input, View, broadcasts};
use crate::dtype::as_bytes;
use crate::error::require;
use crate::runtime::HostValues;
use crate::{Device, Element, Expr, Pending, Result, Shape};

/// Bounds the host memory of a copy between devices.
pub(crate) const ELEMENTS_A_HOP: usize = 1 << 22;

pub(crate) fn check_len(shape: Shape, len: usize) -> Result<()> {
    require!(shape.len() == Some(len), "a slice of {len} elements doesn't fill the shape {shape}");
    Ok(())
}

pub(crate) fn read<T: Element>(device: &Device, from: View<'_>) -> Result<Pending<Vec<T>>> {
    Ok(read_values(device, from)?.then(|values| values.map(HostValues::into_vec)))
}

/// Waits for the elements, as `f64`.
pub(crate) fn read_widened<T: Element>(from: crate::MatRef<'_, T>) -> Result<Vec<f64>> {
    Ok(read_values(from.device, from.raw)?.wait()?.converted(Format::F64)?.into_vec())
}

pub(crate) fn read_values(device: &Device, from: View<'_>) -> Result<Pending<HostValues>> {
    let values = HostValues::zeros(from.format, from.shape)?;
    if from.is_empty() {
        return Ok(Pending::ready(Ok(values)));
    }
    let reading = device.0.read(from.stored(), values)?;
    Ok(if from.is_conjugated { reading.then(|values| values.map(HostValues::conjugated)) } else { reading })
}

pub(crate) fn write<T: Element>(device: &Device, to: View<'_>, row_major: &[T]) -> Result<()> {
    check_len(to.shape.into(), row_major.len())?;
    if to.is_empty() {
        return Ok(());
    }
    device.0.write(as_bytes(row_major), to)
}

pub(crate) fn copy((source, from): (&Device, View<'_>), (target, to): (&Device, View<'_>)) -> Result<()> {
    require!(
        from.shape[1..] == to.shape[1..] && broadcasts(from.batch(), to.batch()),
        "can't copy the shape {} into {}",
        Shape::from(from.shape),
        Shape::from(to.shape)
    );
    require!(
        to.format.is_complex() || !from.format.is_complex(),
        "can't copy {} into {}; assign its re(), im() or abs()",
        from.format.name(),
        to.format.name()
    );
    if to.is_empty() {
        return Ok(());
    }
    let grouped = Input::new(from, to.batch());
    if target.shares_memory_with(source) {
        return match (from.format, to.format) {
            (own, wanted) if own == wanted || (own.is_float() && wanted.is_float()) => {
                rows::copy_grouped(&*target.0, grouped, to)
            }
            (own, wanted) if wanted.is_complex() && own != Format::U32 => {
                complex::convert(&*target.0, grouped, to)
            }
            _ => evaluate::assign(&*target.0, &Expr::of(from), to),
        };
    }
    grouped.copies_to(to).try_for_each(|(from, to)| {
        to.pieces(ELEMENTS_A_HOP).try_for_each(|piece| {
            let values = read_values(source, from.part(&piece))?.wait()?.converted(to.format)?;
            target.0.write(values.bytes(), to.part(&piece))
        })
    })
}
