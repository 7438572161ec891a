// A barrier in shared memory that counts threads, and bytes that are copied in. It needs `sm_90`.
#pragma once
#include "common/async.cuh"

struct Mbarrier {
    u64 state;

    INLINE void start(u32 arrivals) { asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals) : "memory"); }

    // Arrives, and keeps the phase open until that many bytes have been copied in.
    INLINE void expect(u32 bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes) : "memory");
    }

    // Waits for the end of a phase of this parity. After many seconds, an error is better than a hung card.
    INLINE void wait(u32 parity) {
        asm volatile("{\n.reg .pred done;\n.reg .u32 tries;\nmov.u32 tries, 0;\n"
                     "AGAIN:\nmbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n@done bra DONE;\n"
                     "add.u32 tries, tries, 1;\nsetp.eq.u32 done, tries, 0x1000000;\n@done trap;\nbra AGAIN;\nDONE:\n}"
                     ::"r"(shared_address(this)), "r"(parity) : "memory");
    }
};
