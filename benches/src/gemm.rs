//! The contenders for a product. Each runs once and has its result checked before it is timed.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use bytemuck::{cast_slice, cast_slice_mut};
use orthant::{Activation, Device, Gemm, Layout, MatMut, MatRef, Matrix, Precision, c64, cpu};
use orthant_peers::cublas::Routine;
use orthant_peers::gated::Gated;
use orthant_peers::{Kind, Product, faer};

use crate::Vendor;
use crate::data::{Value, random};
use crate::host::{Host, Threading};
use crate::timing::Contender;
use crate::work::Fused;

/// The weights of a GEMV rotate among copies of this size in all, so that they come from memory.
pub(crate) const ROTATED_BYTES: usize = 400 << 20;

/// A product's random inputs.
#[derive(Debug)]
pub struct Inputs<T> {
    product: Product,
    a: Vec<T>,
    /// `copies` of B, one after another.
    b: Vec<T>,
    copies: usize,
    /// With the bias, the gate and the residual.
    epilogue: Option<(Fused, [Vec<T>; 3])>,
}

/// Whether the time goes to reading the weights.
pub fn streams_weights(product: &Product) -> bool {
    product.size[0] <= 64 && product.lens()[1] >= 1 << 23
}

#[inline(always)]
fn multiply<T: Value>(
    is_fast: bool,
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
    epilogue: Option<(Fused, [MatRef<'_, T>; 3])>,
    out: MatMut<'_, T>,
) -> Result<()> {
    let gemm = Gemm::new(a, b).precision(if is_fast { Precision::Fast } else { Precision::Full });
    Ok(match epilogue {
        None => gemm.run(out),
        Some((Fused::Gated, [bias, gate, residual])) => {
            gemm.bias(bias).activation(Activation::Silu).gate(gate).residual(residual).run(out)
        }
        Some((Fused::Gelu, [bias, _, residual])) => {
            gemm.bias(bias).activation(Activation::GeluTanh).residual(residual).run(out)
        }
    }?)
}

impl<T: Value> Inputs<T> {
    /// For `product`, and the epilogue if there is one.
    pub fn new(product: Product, fused: Option<Fused>) -> Self {
        let [a_len, b_len, c_len] = product.lens().map(|len| len * product.batch);
        let copies =
            if streams_weights(&product) { ROTATED_BYTES.div_ceil(b_len * size_of::<T>()) } else { 1 };
        let epilogue =
            fused.map(|fused| (fused, [random(3, product.size[2]), random(5, c_len), random(4, c_len)]));
        Self { product, a: random(1, a_len), b: random(2, b_len).repeat(copies), copies, epilogue }
    }

    /// Of A, B, the output and the bias.
    fn layouts(&self) -> [Layout; 4] {
        let (Product { batch, size: [m, k, n], transposed, .. }, rows) = (self.product, Layout::row_major);
        let stored = |shape, transposed| if transposed { Layout::col_major(shape) } else { rows(shape) };
        [
            stored([batch, m, k], transposed[0]),
            stored([batch, k, n], transposed[1]),
            rows([batch, m, n]),
            rows([1, 1, n]),
        ]
    }

    fn weights(&self, call: usize) -> &[T] {
        let len = self.product.lens()[1] * self.product.batch;
        &self.b[if self.copies == 1 { 0 } else { call % self.copies * len }..][..len]
    }

    fn out_len(&self) -> usize {
        self.product.batch * self.product.lens()[2]
    }

    /// Compares the corners of `out`, and random elements, with sums in `c64`.
    fn check(&self, who: &str, out: &[T], with_epilogue: bool) -> Result<()> {
        let Product { size: [m, k, n], transposed, .. } = self.product;
        let mut random = fastrand::Rng::with_seed(5);
        for at in [0, n - 1, out.len() - n, out.len() - 1]
            .into_iter()
            .chain((0..100).map(|_| random.usize(..out.len())))
        {
            let (matrix, row, col) = (at / (m * n), at / n % m, at % n);
            let term = |step: usize| -> c64 {
                let a = self.a[matrix * m * k + if transposed[0] { step * m + row } else { row * k + step }];
                a.wide()
                    * self.b[matrix * k * n + if transposed[1] { col * k + step } else { step * n + col }]
                        .wide()
            };
            let mut expected: c64 = (0..k).map(term).sum();
            if let Some((fused, [bias, gate, residual])) = self.epilogue.as_ref().filter(|_| with_epilogue) {
                let x = expected.re + bias[col].wide().re;
                expected = residual[at].wide()
                    + match fused {
                        Fused::Gelu => {
                            x / 2.0 * (1.0 + (0.7978845608028654 * (x + 0.044715 * x.powi(3))).tanh())
                        }
                        Fused::Gated => x / (1.0 + (-x).exp()) * gate[at].wide().re,
                    };
            }
            // Tight enough that tf32 in place of f32 fails. Half types may round partial sums.
            let unit = T::EPSILON.min(f32::EPSILON.into());
            let rounding = if self.product.is_fast { 1e-3 } else { T::EPSILON };
            let allowed = (k + 32) as f64 * unit + 2.0 * rounding * (expected.norm() + (k as f64).sqrt());
            let got = out[at].wide();
            ensure!((got - expected).norm() <= allowed, "{who} gave {got} for element {at}, not {expected}");
        }
        Ok(())
    }

    /// Orthant, with the matrices on `device`.
    pub fn on_device(&self, device: &Device) -> Result<Contender<'static>> {
        let [a_layout, b_layout, _, _] = self.layouts();
        // Uploaded in their stored shapes, as a user would.
        let Product { batch, size: [m, k, n], transposed, is_fast, .. } = self.product;
        let stored =
            |rows, cols, transposed| if transposed { [batch, cols, rows] } else { [batch, rows, cols] };
        let a = Matrix::from_slice(device, stored(m, k, transposed[0]), &self.a)?;
        let b: Vec<_> = (0..self.copies)
            .map(|_| Matrix::from_slice(device, stored(k, n, transposed[1]), self.weights(0)))
            .collect::<Result<_, _>>()?;
        let upload = |shape: [usize; 3], values| Matrix::from_slice(device, shape, values);
        let epilogue = match &self.epilogue {
            Some((fused, [bias, gate, residual])) => Some((
                *fused,
                [upload([1, 1, n], bias)?, upload([batch, m, n], gate)?, upload([batch, m, n], residual)?],
            )),
            None => None,
        };
        let run = move |call: usize, out: &mut Matrix<T>| {
            let epilogue =
                epilogue.as_ref().map(|(fused, terms)| (*fused, terms.each_ref().map(Matrix::view)));
            multiply(
                is_fast,
                a.view_as(a_layout)?,
                b[call % b.len()].view_as(b_layout)?,
                epilogue,
                out.view_mut(),
            )
        };
        let (mut out, device) = (Matrix::zeros(device, [batch, m, n])?, device.clone());
        run(0, &mut out)?;
        self.check(device.name(), &out.to_vec()?, true)?;
        Ok(Contender::queued(
            device.name().into(),
            true,
            move |call| run(call, &mut out),
            move || Ok(device.finish().wait()?),
        ))
    }

    /// cuBLAS, through each routine that applies.
    pub fn on_vendor<'a>(&self, Vendor { driver, cublas, .. }: &'a Vendor) -> Result<Vec<Contender<'a>>> {
        let b: Vec<_> =
            (0..self.copies).map(|_| driver.upload(cast_slice(self.weights(0)))).collect::<Result<_>>()?;
        let (product, inputs) = (self.product, Rc::new((driver.upload(cast_slice(&self.a))?, b)));
        let contender = |&routine: &Routine| {
            let (name, inputs, out) = (
                format!("cuBLAS {routine:?}"),
                inputs.clone(),
                driver.allocate(self.out_len() * size_of::<T>())?,
            );
            let gated = match &self.epilogue {
                Some((Fused::Gated, [bias, gate, residual])) => {
                    ensure!(product.kind == Kind::Bf16, "the peer's gated kernel is for bf16");
                    let [bias, gate, residual] =
                        [bias, gate, residual].map(|values| driver.upload(cast_slice(values)));
                    Some((Gated::new(driver)?, [bias?, gate?, residual?]))
                }
                Some((Fused::Gelu, _)) | None => None,
            };
            let (out, is_gated) = (Rc::new(out), gated.is_some());
            let result = out.clone();
            let call = move |call: usize| {
                cublas.multiply(routine, &product, [&inputs.0, &inputs.1[call % inputs.1.len()], &out])?;
                gated.as_ref().map_or(Ok(()), |(kernel, terms)| kernel.run(&out, terms))
            };
            call(0)?;
            self.check(&name, &result.download()?, is_gated)?;
            Ok(Contender::queued(name, false, call, || driver.finish()))
        };
        Routine::for_product(&product).iter().map(contender).collect()
    }

    /// Orthant, and faer and OpenBLAS if they have the dtype, all on the same memory.
    pub fn on_host<'a>(&'a self, host: &'a Host) -> Result<Vec<Contender<'a>>> {
        let out = Rc::new(RefCell::new(vec![T::zeroed(); self.out_len()]));
        let ([a_layout, b_layout, out_layout, bias_layout], device) = (self.layouts(), &host.device);
        let ours = move |call: usize, out: &mut [T]| {
            let (a, b) = (
                cpu::view_on(device, &self.a, a_layout)?,
                cpu::view_on(device, self.weights(call), b_layout)?,
            );
            let out = cpu::view_mut_on(device, out, out_layout)?;
            let epilogue = match &self.epilogue {
                Some((fused, [bias, gate, residual])) => Some((
                    *fused,
                    [
                        cpu::view(bias, bias_layout)?,
                        cpu::view(gate, out_layout)?,
                        cpu::view(residual, out_layout)?,
                    ],
                )),
                None => return multiply(self.product.is_fast, a, b, None, out),
            };
            multiply(self.product.is_fast, a, b, epilogue, out)
        };
        let mut contenders = vec![self.checked_on_host(device.name().into(), true, &out, || Ok(()), ours)?];
        for threading in host.threadings(self.product.batch).into_iter().filter(|_| size_of::<T>() >= 4) {
            let (product, openblas) = (self.product, host.openblas.multiply(self.product)?);
            if host.has_faer {
                let run = self
                    .shared(threading, move |a, b, c| faer::multiply(&product, threading.inside(), a, b, c));
                contenders.push(self.checked_on_host(
                    threading.label("faer"),
                    false,
                    &out,
                    || Ok(()),
                    run,
                )?);
            }
            let prepare = move || host.openblas.set_threads(threading.inside());
            contenders.push(self.checked_on_host(
                threading.label("OpenBLAS"),
                false,
                &out,
                prepare,
                self.shared(threading, openblas),
            )?);
        }
        Ok(contenders)
    }

    fn shared(
        &self,
        threading: Threading,
        peer: impl Fn(&[u8], &[u8], &mut [u8]) + Sync,
    ) -> impl Fn(usize, &mut [T]) -> Result<()> {
        let [a_len, b_len, _] = self.product.lens();
        move |call, out| {
            // Sharing divides, which takes as long as a tiny product does.
            if threading != Threading::AcrossBatch {
                peer(cast_slice(&self.a), cast_slice(self.weights(call)), cast_slice_mut(out));
                return Ok(());
            }
            threading.share(self.product.batch, out, |matrices, out| {
                let (a, b) = (
                    &self.a[matrices.start * a_len..matrices.end * a_len],
                    &self.weights(call)[matrices.start * b_len..matrices.end * b_len],
                );
                peer(cast_slice(a), cast_slice(b), cast_slice_mut(out));
            });
            Ok(())
        }
    }

    fn checked_on_host<'a>(
        &self,
        name: String,
        is_ours: bool,
        out: &Rc<RefCell<Vec<T>>>,
        prepare: impl Fn() -> Result<()> + 'a,
        run: impl Fn(usize, &mut [T]) -> Result<()> + 'a,
    ) -> Result<Contender<'a>> {
        out.borrow_mut().fill(T::of(f32::NAN));
        prepare().and_then(|()| run(0, &mut out.borrow_mut())).with_context(|| name.clone())?;
        self.check(&name, &out.borrow(), is_ours)?;
        let out = out.clone();
        let mut timed =
            Contender::queued(name.clone(), is_ours, move |call| run(call, &mut out.borrow_mut()), || Ok(()));
        Ok(Contender {
            name,
            is_ours,
            run: Box::new(move |repeats| prepare().and_then(|()| (timed.run)(repeats))),
        })
    }
}
