// Attention on tensor cores by `mma.sync`, as FlashAttention-2 has it. Q, K and V hold INPUT, in rows of whole, aligned
// 16 bytes, and are padded with zeros to WIDTH. Only the variant with one patch takes a mask.
//
// Each of four warps has PATCHES patches of 16 packed rows, and keeps their scores and sums in registers. The scores'
// fragments are the left operand of the second product as they are. V is copied during the first product, and the next K
// during the second.
#include "common/async.cuh"
#include "layers/online_softmax.cuh"

constexpr int KEYS = 64, HEIGHT = THREADS / 2 * PATCHES, PITCH = WIDTH + 8;

struct alignas(16) Tiles {
    u16 q[HEIGHT][PITCH], k[KEYS][PITCH], v[KEYS][PITCH];
};
static_assert(sizeof(Tiles) == SHARED_BYTES);

// `start(row)` is where a row starts. Those from `rows` on, of which 0 is not one, become zeros.
template <int ROWS, class Start> INLINE void fetch(u16 (&to)[ROWS][PITCH], int rows, int cols, Start start) {
#pragma unroll 4
    for (int i = threadIdx.x; i < ROWS * WIDTH / 8; i += THREADS) {
        const int row = i / (WIDTH / 8), col = i % (WIDTH / 8) * 8;
        const bool exists = row < rows && col < cols;
        copy_async(reinterpret_cast<uint4*>(&to[row][col]), reinterpret_cast<const uint4*>(start(exists ? row : 0) + (exists ? col : 0)), exists ? 16 : 0);
    }
    close_copies();
}

// 16×16 elements from `corner`: the top and the bottom half of the first eight columns, and then of the last.
INLINE void load_fragment(u32 (&to)[4], const u16* corner) {
    const int lane = threadIdx.x % 32;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(shared_address(corner + lane % 16 * PITCH + lane / 16 * 8)) : "memory");
}

// The same for their transpose.
INLINE void load_transposed(u32 (&to)[4], const u16* corner) {
    const int lane = threadIdx.x % 32;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(shared_address(corner + (lane % 8 + lane / 16 * 8) * PITCH + lane / 8 % 2 * 8)) : "memory");
}

// Adds `a·bᵀ` to two neighbouring 16×8 fragments. Of their eight sums, number `i` is in row `lane / 4 + i / 2 % 2 · 8` and
// column `i / 4 · 8 + lane % 4 · 2 + i % 2`.
INLINE void multiply(f32* sums, const u32 (&a)[4], const u32 (&b)[4]) {
#pragma unroll
    for (int i = 0; i < 2; i++, sums += 4) {
        asm("mma.sync.aligned.m16n8k16.row.col.f32." TEXT(INPUT) "." TEXT(INPUT) ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[i]), "r"(b[i + 2]));
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) attention_mma(const __grid_constant__ AttentionParams p) {
    extern __shared__ Tiles shared[];
    Tiles& tiles = shared[0];
    const Task task(p.shape, HEIGHT);
    const int top = threadIdx.x / 32 * 16 * PATCHES;
    const bool has_rows = top < task.count;
    auto fetch_keys = [&](auto& to, const Operand& from, int first, int cols) {
        const u16* const start = static_cast<const u16*>(from.start) + task.group * from.batch_stride + first * from.row_stride;
        constexpr int ACROSS = WIDTH / 8, APART = THREADS / ACROSS;
        if (THREADS % ACROSS != 0 || first + KEYS > task.end || cols < WIDTH) return fetch(to, task.end - first, cols, [&](int row) { return start + row * from.row_stride; });
        // In a whole tile, a thread keeps to one column.
        const int row = threadIdx.x / ACROSS, col = threadIdx.x % ACROSS * 8;
        const u16* own = start + row * from.row_stride + col;
#pragma unroll
        for (int down = 0; down < KEYS; down += APART, own += APART * from.row_stride) copy_async(reinterpret_cast<uint4*>(&to[row + down][col]), reinterpret_cast<const uint4*>(own));
        close_copies();
    };
    follow_last_kernel();
    if (task.begin < task.end) {
        fetch(tiles.q, task.count, p.shape.width, [&](int row) { return p.q.at<u16>(task.head(row), task.query(row), 0); });
        fetch_keys(tiles.k, p.k, task.begin, p.shape.width);
    }

    f32 sums[PATCHES][WIDTH / 2] = {};
    OnlineSoftmax softmax[PATCHES];
#pragma unroll 1
    for (int first = task.begin; first < task.end; first += KEYS) {
        wait_for_copies<0>();
        __syncthreads();
        fetch_keys(tiles.v, p.v, first, p.shape.value_width);
        f32 scores[PATCHES][KEYS / 2] = {};
        if (has_rows) {
#pragma unroll
            for (int col = 0; col < WIDTH; col += 16) {
                u32 q[PATCHES][4], k[4];
#pragma unroll
                for (int patch = 0; patch < PATCHES; patch++) load_fragment(q[patch], &tiles.q[top + 16 * patch][col]);
#pragma unroll
                for (int key = 0; key < KEYS; key += 16) {
                    load_fragment(k, &tiles.k[key][col]);
#pragma unroll
                    for (int patch = 0; patch < PATCHES; patch++) multiply(scores[patch] + key / 2, q[patch], k);
                }
            }
        }
        wait_for_copies<0>();
        __syncthreads();
        if (first + KEYS < task.end) fetch_keys(tiles.k, p.k, first + KEYS, p.shape.width);
        if (!has_rows) continue;
#pragma unroll
        for (int patch = 0; patch < PATCHES; patch++) {
            softmax[patch].weigh<PATCHES == 1>(p, task, top + 16 * patch, first, scores[patch]);
            softmax[patch].rescale(sums[patch]);
        }
#pragma unroll
        for (int key = 0; key < KEYS; key += 16) {
            u32 weights[PATCHES][4], v[4];
#pragma unroll
            for (int i = 0; i < 4 * PATCHES; i++) weights[i / 4][i % 4] = Nearest<INPUT>::pair(scores[i / 4][key / 2 + i % 4 * 2], scores[i / 4][key / 2 + i % 4 * 2 + 1]);
#pragma unroll
            for (int col = 0; col < WIDTH; col += 16) {
                load_transposed(v, &tiles.v[key][col]);
#pragma unroll
                for (int patch = 0; patch < PATCHES; patch++) multiply(sums[patch] + col / 2, weights[patch], v);
            }
        }
    }

#pragma unroll
    for (int patch = 0; patch < PATCHES; patch++) softmax[patch].finish(p, task, top + 16 * patch, sums[patch]);
}
