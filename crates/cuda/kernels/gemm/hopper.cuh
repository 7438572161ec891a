// What Hopper's products share.
#pragma once
#include "common/tma.cuh"
#include "common/wgmma.cuh"
#include "gemm/fragments.cuh"

INLINE const TensorMap& box_map(const Maps& maps, bool is_whole) { return is_whole ? maps.whole : maps.edge; }
INLINE void prefetch(const Maps& maps) { asm volatile("prefetch.tensormap [%0];\nprefetch.tensormap [%1];" ::"l"(&maps.whole), "l"(&maps.edge)); }
