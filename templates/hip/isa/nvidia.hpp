// The instruction layer on NVIDIA GPUs, sm_80 and later.
#pragma once

#define TILECONV_ENTRY(symbol, threads, blocks, Arguments, function)              \
  extern "C" __attribute__((global, launch_bounds(threads, blocks))) void symbol( \
      const __attribute__((grid_constant)) tileconv::Arguments arguments) {       \
    tileconv::function<tileconv::Config>(arguments);                              \
  }

namespace tileconv {

extern "C" {
extern __attribute__((shared, aligned(1024))) u8 lds_storage[];
// Without a use in C++, the compiler drops that name from a kernel that has it only inside PTX.
__attribute__((device, used)) u8* keep_lds_storage() { return lds_storage; }
}

// Special registers are read in PTX: doing without CUDA's headers saves a third of compile time.
#define TC_READ(function, source)                 \
  TC_DEVICE u32 function() {                      \
    u32 value;                                    \
    asm("mov.u32 %0, " source ";" : "=r"(value)); \
    return value;                                 \
  }
TC_READ(thread_index, "%%tid.x")
TC_READ(block_x, "%%ctaid.x")
TC_READ(block_y, "%%ctaid.y")
TC_READ(lds_start, "lds_storage")
#undef TC_READ

TC_DEVICE u8* lds_base() { return lds_storage; }
TC_DEVICE u32 lds_address(int offset) { return lds_start() + offset; }

TC_DEVICE void barrier() { asm volatile("bar.sync 0;" ::: "memory"); }
TC_DEVICE void sync_wave() { asm volatile("bar.warp.sync -1;" ::: "memory"); }

// Programmatic dependent launch: from sm_90 on, a launch may start while the one before it drains.
// `pdl_wait` waits for that one, and must precede every access to memory but a prefetch.
// `pdl_launch_dependents` lets the next launch start.
#if __CUDA_ARCH__ >= 900
TC_DEVICE void pdl_wait() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
TC_DEVICE void pdl_launch_dependents() { asm volatile("griddepcontrol.launch_dependents;"); }
TC_DEVICE void prefetch(const void* at) { asm volatile("prefetch.global.L2 [%0];" ::"l"(at)); }
#else
TC_DEVICE void prefetch(const void*) {}
TC_DEVICE void pdl_wait() {}
TC_DEVICE void pdl_launch_dependents() {}
#endif

// Lets L2 forget an aligned line, whose values are then undefined.
TC_DEVICE void discard_line(void* line) {
  asm volatile("discard.global.L2 [%0], 128;" ::"l"(line) : "memory");
}

// Hints for AMD's scheduling, which NVIDIA's hardware and ptxas do not take.
template <int kLevel>
TC_DEVICE void set_priority() {}
TC_DEVICE void pin_order() {}

TC_DEVICE f32 to_float(Half value) {
  f32 result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(u16(value)));
  return result;
}

template <class T>
TC_DEVICE u32 pack_pair(f32 low, f32 high) {
  u32 pair;
  if constexpr (kSame<T, Half>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

TC_DEVICE f32 exp2(f32 value) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

TC_DEVICE f32 reciprocal(f32 value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

TC_DEVICE u32 multiply_high(u32 a, u32 b) { return u64(a) * b >> 32; }
TC_DEVICE u64 multiply_high(u64 a, u64 b) {
  asm("mul.hi.u64 %0, %0, %1;" : "+l"(a) : "l"(b));
  return a;
}

// Starts a copy of 4, 8 or 16 bytes into LDS. Unless `valid`, it writes zeros and reads nothing.
template <int kBytes>
TC_DEVICE void copy_async(int to, const void* from, bool valid) {
  const int bytes = valid ? kBytes : 0;
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(lds_address(to)), "l"(from),
                 "r"(bytes));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(lds_address(to)), "l"(from),
                 "r"(bytes), "n"(kBytes));
  }
}

// Closes a group of this lane's asynchronous copies.
TC_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;"); }

// Waits until at most kGroups of this lane's groups of copies are in flight.
template <int kGroups>
TC_DEVICE void wait_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kGroups) : "memory");
}

// ldmatrix: lanes 8i to 8i + 7 name the eight 16-byte rows of matrix i, which lands in words[i].
template <int kCount, bool kTransposed>
TC_DEVICE void load_matrices(u32 (&words)[kCount], int row) {
#define TC_LDMATRIX(shape, list, address, ...)                                      \
  asm volatile("ldmatrix.sync.aligned.m8n8." shape ".shared.b16 " list ", " address \
               : __VA_ARGS__                                                        \
               : "r"(lds_address(row))                                              \
               : "memory")
  if constexpr (kCount == 2 && kTransposed) {
    TC_LDMATRIX("x2.trans", "{%0, %1}", "[%2];", "=r"(words[0]), "=r"(words[1]));
  } else if constexpr (kCount == 2) {
    TC_LDMATRIX("x2", "{%0, %1}", "[%2];", "=r"(words[0]), "=r"(words[1]));
  } else if constexpr (kTransposed) {
    TC_LDMATRIX("x4.trans", "{%0, %1, %2, %3}", "[%4];", "=r"(words[0]), "=r"(words[1]),
                "=r"(words[2]), "=r"(words[3]));
  } else {
    TC_LDMATRIX("x4", "{%0, %1, %2, %3}", "[%4];", "=r"(words[0]), "=r"(words[1]), "=r"(words[2]),
                "=r"(words[3]));
  }
#undef TC_LDMATRIX
}

#define TC_ACC "+f"(d.values[0]), "+f"(d.values[1]), "+f"(d.values[2]), "+f"(d.values[3])
#define TC_MMA(shape, type)                                                                  \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type                                \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                 \
      : TC_ACC                                                                               \
      : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "r"(b.words[0]), \
        "r"(b.words[1]))
#define TC_HALF_MMA(type)                                        \
  asm("mma.sync.aligned.m16n8k8.row.col.f32." type "." type      \
      ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" \
      : TC_ACC                                                   \
      : "r"(a.words[0]), "r"(a.words[1]), "r"(b.words[0]))

template <int kPerRegister, class T>
TC_DEVICE void multiply(MmaSync<kPerRegister>, Accumulator<MmaSync<kPerRegister>>& d,
                        const Pack<T, 4 * kPerRegister>& a, const Pack<T, 2 * kPerRegister>& b) {
  if constexpr (kSame<T, Half>) {
    TC_MMA("m16n8k16", "f16");
  } else if constexpr (kSame<T, BFloat>) {
    TC_MMA("m16n8k16", "bf16");
  } else if constexpr (kSame<T, i8>) {
    auto sums = bit_cast<Pack<u32, 4>>(d);
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(sums.words[0]), "+r"(sums.words[1]), "+r"(sums.words[2]), "+r"(sums.words[3])
        : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "r"(b.words[0]),
          "r"(b.words[1]));
    d = bit_cast<Accumulator<MmaSync<kPerRegister>>>(sums);
  } else {
    TC_MMA("m16n8k8", "tf32");
  }
}

template <class T>
TC_DEVICE void multiply_first_half(Mma16x8x16, Accumulator<Mma16x8x16>& d, const Pack<T, 8>& a,
                                   const Pack<T, 4>& b) {
  if constexpr (kSame<T, Half>) {
    TC_HALF_MMA("f16");
  } else {
    TC_HALF_MMA("bf16");
  }
}

#undef TC_HALF_MMA
#undef TC_MMA
#undef TC_ACC

}  // namespace tileconv
