use std::ptr::NonNull;

use orthant_core::backend::{Allocation, Format, HostPointer, Memory};

use super::*;
use crate::driver::Limits;

fn dense(format: Format, shape: [usize; 3]) -> View<'static> {
    View::dense(Memory::Host(HostPointer(NonNull::dangling())), format, shape)
}

fn plan(capability: u32, format: Format, [m, k, n]: [usize; 3], may_round_inputs: bool) -> Option<Plan> {
    let view = |rows, cols| dense(format, [1, rows, cols]);
    let card =
        Card { capability, sms: 132, shared_bytes: Limits::of(capability).block_bytes, ..Card::default() };
    choose(
        &GemmOp { may_round_inputs, ..GemmOp::scaled(1.0, view(m, k), view(k, n), 0.0, view(m, n)) },
        &card,
        &mut KnownPlans::default(),
    )
}

fn h100() -> Card {
    Card { capability: 90, sms: 132, ..Card::default() }
}

/// In `bf16`, with B stored as a layer's weights are.
fn layers(card: &Card, batch: usize, [m, k, n]: [usize; 3]) -> Plan {
    let view = |rows, cols| dense(Format::Bf16, [batch, rows, cols]);
    choose(
        &GemmOp::scaled(1.0, view(m, k), view(n, k).t(), 0.0, view(m, n)),
        card,
        &mut KnownPlans::default(),
    )
    .unwrap()
}

fn layer(card: &Card, size: [usize; 3]) -> Plan {
    layers(card, 1, size)
}

#[test]
fn layers_leave_few_sms_idle() {
    for m in [320, 384, 640, 768, 1152, 1536] {
        let Plan { kernel: PipelinedKernel { tile, .. }, split_k, .. } = layer(&h100(), [m, 4096, 4096]);
        let blocks = m.div_ceil(tile.height * tile.cluster) * tile.cluster * 4096usize.div_ceil(tile.width);
        let room = blocks.next_multiple_of(132) * tile.height * tile.width;
        assert!(split_k == 1 && 10 * m * 4096 >= 8 * room, "{m} rows in {tile:?}");
    }
}

#[test]
fn each_of_hoppers_tiles_is_the_best_for_some_layer() {
    let sizes = (1..48).flat_map(|m| [768, 3000, 4096, 6144, 14336].map(|n| [32 * m, n, n]));
    let chosen: Vec<_> = sizes
        .map(|size| layer(&h100(), size))
        .chain([layers(&h100(), 2000, [64; 3])])
        .map(|plan| plan.kernel)
        .collect();
    for kernel in PipelinedKernel::each(Engine::Hopper, Inputs::Bf16, [Major::K; 2], false) {
        assert!(chosen.contains(&kernel), "{kernel:?}");
    }
}

#[test]
fn full_precision_is_never_tf32() {
    for capability in [75, 80, 86, 90, 120] {
        let inputs = plan(capability, Format::F32, [4096; 3], false).map(|plan| plan.kernel.inputs);
        assert_eq!(inputs, [80, 90].contains(&capability).then_some(Inputs::Split));
    }
}

#[test]
fn older_cards_keep_their_widest_tile_for_long_sums() {
    let tile = |size| {
        plan(89, Format::Bf16, size, false).map(|Plan { kernel, split_k, .. }| (kernel.tile.width, split_k))
    };
    assert_eq!(
        [[4096; 3], [8192, 64, 8192], [1000; 3], [256; 3]].map(tile),
        [(256, 1), (128, 1), (64, 1), (64, 1)].map(Some)
    );
}

#[test]
fn turing_has_tensor_cores_for_f16_alone() {
    let inputs = |format| plan(75, format, [1024; 3], true).map(|plan| plan.kernel.inputs);
    assert_eq!([Format::F16, Format::Bf16, Format::F32].map(inputs), [Some(Inputs::NarrowF16), None, None]);
}

#[test]
fn few_rows_stream_unaligned_weights_without_a_copy() {
    for (capability, m) in [80, 90].into_iter().flat_map(|capability| [2, 17, 64].map(|m| (capability, m))) {
        for (format, is_fast) in [(Format::Bf16, false), (Format::F32, false), (Format::F32, true)] {
            let plan = plan(capability, format, [m, 768, 50_257], is_fast).unwrap();
            assert!(plan.kernel.has_unaligned_b && plan.repacks == [false; 2], "{plan:?}");
        }
    }
}

#[test]
fn no_row_is_copied_from_before_the_callers_memory() {
    #[derive(Debug)]
    struct Borrowed(usize);
    impl Allocation for Borrowed {
        fn memory(&self) -> Memory<'_> {
            Memory::Device(self)
        }

        fn is_aligned_to(&self, bytes: usize) -> bool {
            self.0.is_multiple_of(bytes)
        }
    }
    let is_unaligned = |address| {
        let borrowed = Borrowed(address);
        let view = |rows, cols| View::dense(borrowed.memory(), Format::Bf16, [1, rows, cols]);
        unaligned_major(&GemmOp::scaled(1.0, view(8, 768), view(768, 50_257), 0.0, view(8, 50_257))).is_some()
    };
    assert_eq!([4096, 4098].map(is_unaligned), [true, false]);
}

#[test]
fn f32_is_split_beforehand_only_where_each_operand_is_used_many_times() {
    let engine = |size| plan(90, Format::F32, size, false).map(|plan| plan.kernel.engine);
    assert_eq!(
        [[16, 4096, 4096], [64, 4096, 4096], [1024; 3], [2048; 3], [4096, 128, 4096]].map(engine),
        [Some(Engine::FewRows), Some(Engine::Splitting), Some(Engine::Splitting), Some(Engine::Hopper), None]
    );
}

#[test]
fn tiles_that_nearly_fill_the_card_have_no_split_k() {
    for (size, area) in [
        ([512, 4096, 4096], 128 * 128),
        ([384, 4096, 4096], 192 * 64),
        ([1536; 3], 128 * 192),
        ([4096; 3], 128 * 256),
    ] {
        let Plan { kernel, split_k, .. } = plan(90, Format::Bf16, size, false).unwrap();
        assert_eq!((kernel.tile.height * kernel.tile.width, split_k), (area, 1), "{size:?}");
    }
}

#[test]
fn few_rows_cross_wide_weights_in_wide_tiles() {
    let tile = |size| {
        let Plan { kernel, split_k, .. } = plan(90, Format::Bf16, size, false).unwrap();
        (kernel.tile.height, kernel.tile.width, split_k)
    };
    assert_eq!(
        [[1, 3584, 152_064], [64, 4096, 128_256], [8, 5120, 5120], [8, 4096, 4096]].map(tile),
        [(64, 128, 1), (64, 128, 1), (64, 128, 1), (64, 64, 1)]
    );
}

#[test]
fn few_rows_leave_no_thin_last_wave() {
    for m in [1, 64] {
        let plan = layer(&h100(), [m, 3584, 18_944]);
        assert!(!(133..165).contains(&plan.tiles([1, m, 18_944, 3584])), "{plan:?}");
    }
}

#[test]
fn one_row_is_left_to_the_gemv_only_on_small_weights() {
    let view = |rows, cols| dense(Format::Bf16, [1, rows, cols]);
    let is_pipelined = |[k, n]: [usize; 2]| {
        let op = GemmOp::scaled(1.0, view(1, k), view(n, k).t(), 0.0, view(1, n));
        choose(&op, &h100(), &mut KnownPlans::default()).is_some()
    };
    assert_eq!([[4096, 1024], [14_336, 4096]].map(is_pipelined), [false, true]);
}

#[test]
fn few_tiles_reduce_in_clusters_on_hopper_alone() {
    for (format, size) in
        [(Format::Bf16, [3, 4104, 1000]), (Format::F32, [15, 2104, 2008]), (Format::F32, [700, 536, 704])]
    {
        let reduces_in_cluster =
            |capability| plan(capability, format, size, false).is_some_and(|plan| plan.reduces_in_cluster);
        assert_eq!([80, 90].map(reduces_in_cluster), [false, true], "{format:?} {size:?}");
    }
}

#[test]
fn every_choice_is_listed_covers_k_and_keeps_to_its_memory() {
    let (all, sizes) = (PipelinedKernel::all(), [2, 17, 104, 1024, 70_001]);
    for (capability, format) in [75, 80, 89, 90, 120]
        .into_iter()
        .flat_map(|capability| Format::FLOATS.map(|format| (capability, format)))
    {
        for size @ [m, k, n] in
            sizes.iter().flat_map(|&m| sizes.iter().flat_map(move |&k| sizes.map(|n| [m, k, n])))
        {
            for Plan { kernel, split_k, k_per_slice, .. } in
                [false, true].map(|fast| plan(capability, format, size, fast)).into_iter().flatten()
            {
                assert!(
                    all.contains(&kernel) && split_k * k_per_slice >= k && (split_k - 1) * k_per_slice < k
                );
                assert!(split_k == 1 || split_k * m * n * format.real().format().bytes() <= WORKSPACE_BYTES);
                assert!(kernel.stages().1 <= Limits::of(capability).block_bytes);
            }
        }
    }
}

#[test]
fn known_plans_are_the_same_and_are_bounded() {
    let (card, mut known) = (h100(), KnownPlans::default());
    let view = |rows, cols| dense(Format::Bf16, [1, rows, cols]);
    for m in (1..2 * KNOWN_PLANS).flat_map(|m| [m, m]) {
        let op = GemmOp::scaled(1.0, view(m, 4096), view(4096, 4096), 0.0, view(m, 4096));
        assert_eq!(choose(&op, &card, &mut known), choose(&op, &card, &mut KnownPlans::default()));
        assert!(known.0.len() <= KNOWN_PLANS);
    }
}
