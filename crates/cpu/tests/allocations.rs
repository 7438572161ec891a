//! What calls allocate. The allocator counts for the whole process, so this file has one test.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering};

use orthant_cpu::{Activation, Along, Builder, Device, Gemm, Lu, Matrix, Svd, SymmetricEigen, bf16};

struct Counting;

static BYTES: AtomicUsize = AtomicUsize::new(0);

// SAFETY: it only counts, and leaves the rest to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        BYTES.fetch_add(layout.size(), Ordering::Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocated_by(work: impl FnOnce()) -> usize {
    let before = BYTES.load(Ordering::Relaxed);
    work();
    BYTES.load(Ordering::Relaxed) - before
}

/// The bytes that a first and a second call allocate.
fn two_products(device: &Device, [m, k, n]: [usize; 3]) -> [usize; 2] {
    let (a, b) =
        (Matrix::<f32>::zeros(device, [k, m]).unwrap(), Matrix::<bf16>::zeros(device, [n, k]).unwrap());
    let mut out = Matrix::<bf16>::zeros(device, [m, n]).unwrap();
    let product = Gemm::new(a.t(), b.t()).activation(Activation::Gelu);
    [(); 2].map(|()| allocated_by(|| product.run(&mut out).unwrap()))
}

#[test]
fn workspace_is_bounded_and_reused() {
    let (alone, crowd) =
        (Builder::new().threads(1).build().unwrap(), Builder::new().threads(16).build().unwrap());
    for size in [[2048; 3], [9000, 64, 9000], [1, 4096, 8192], [32, 200_000, 32], [4; 3]] {
        let [first, second] = two_products(&alone, size);
        assert!(first < 64 << 20 && second == 0, "{size:?}: {first}, then {second}");
        // Rayon's queue grows a little now and then.
        let [first, second] = two_products(&crowd, size);
        assert!(first < 64 << 20 && second < 16 << 10, "{size:?}: {first}, then {second}");
    }
    let (a, mut out) =
        (Matrix::<f32>::identity(&alone, 700).unwrap(), Matrix::zeros(&alone, [700, 700]).unwrap());
    let mut lu = Lu::new(&a).unwrap();
    let corner = a.block(..150, ..150).unwrap();
    let (mut eigen, mut svd) = (SymmetricEigen::new(corner).unwrap(), Svd::new(corner).unwrap());
    let mut job = || {
        eigen.refactor(corner).and_then(|()| svd.refactor(corner))?;
        lu.refactor(&a)?;
        lu.solve_into(&a, &mut out)?;
        out.update(|own| (&own - a.expr().mean(Along::Cols)) / (own.norm(Along::Both) + 1.0) * &a + 2.0)
    };
    let [_, second] = [(); 2].map(|()| allocated_by(|| job().unwrap()));
    assert_eq!(second, 0);
}
