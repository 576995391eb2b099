// The instruction layer on AMD GPUs: CDNA 2 to 4 and RDNA 3 and 4, and others without matrix units.
#pragma once

#define TILECONV_ENTRY(symbol, threads, blocks, Arguments, function)                             \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(threads, threads))) void symbol( \
      const tileconv::Arguments arguments) {                                                     \
    tileconv::function<tileconv::Config>(arguments);                                             \
  }

namespace tileconv {

extern __attribute__((shared, aligned(1024))) u8 lds_storage[];

TC_DEVICE u32 thread_index() { return __builtin_amdgcn_workitem_id_x(); }
TC_DEVICE u32 block_x() { return __builtin_amdgcn_workgroup_id_x(); }
TC_DEVICE u32 block_y() { return __builtin_amdgcn_workgroup_id_y(); }
TC_DEVICE u8* lds_base() { return lds_storage; }
TC_DEVICE u32 lds_address(int offset) {
  return reinterpret_cast<u64>((__attribute__((address_space(3))) u8*)lds_storage) + offset;
}

// A barrier that orders LDS only, so that loads from global memory stay in flight across it.
TC_DEVICE void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local");
}

// The lanes of a wave run in step, so only the compiler must keep the order.
TC_DEVICE void sync_wave() { __builtin_amdgcn_wave_barrier(); }

// The `value` of another lane of the wave. It passes through LDS's crossbar, but through no bank.
TC_DEVICE u32 shuffle(u32 value, u32 lane) { return __builtin_amdgcn_ds_bpermute(lane * 4, value); }

// AMD has no programmatic dependent launch: launches on a stream never overlap.
TC_DEVICE void pdl_wait() {}
TC_DEVICE void pdl_launch_dependents() {}
TC_DEVICE void prefetch(const void*) {}
TC_DEVICE void discard_line(void*) {}

template <int kLevel>
TC_DEVICE void set_priority() {
  __builtin_amdgcn_s_setprio(kLevel);
}

// Keeps the compiler from moving instructions across this point.
TC_DEVICE void pin_order() { __builtin_amdgcn_sched_barrier(0); }

TC_DEVICE f32 to_float(Half value) { return bit_cast<_Float16>(value); }

TC_DEVICE f32 exp2(f32 value) { return __builtin_amdgcn_exp2f(value); }
TC_DEVICE f32 reciprocal(f32 value) { return __builtin_amdgcn_rcpf(value); }

// Where a lane that has nothing to load reads instead. Under a branch, the compiler would wait for
// each load before it issued the next.
inline __attribute__((device, visibility("hidden"))) Chunk<u32> zeros;

template <class T>
TC_DEVICE const T* or_zeros(bool valid, const T* from) {
  return valid ? from : reinterpret_cast<const T*>(&zeros);
}

// gfx950's direct load from global memory to LDS. The hardware adds 16 bytes for each lane to one
// address, so the lanes of a wave must name consecutive chunks.
template <int kBytes>
TC_DEVICE void copy_async(int to, const void* from, bool valid) {
  static_assert(kBytes == kChunkBytes);
#if defined(__gfx950__)
  using Global = __attribute__((address_space(1))) void;
  using Local = __attribute__((address_space(3))) void;
  const int first = __builtin_amdgcn_readfirstlane(to - thread_index() % kWaveSize * kChunkBytes);
  __builtin_amdgcn_global_load_lds((Global*)or_zeros(valid, from), (Local*)(lds_storage + first),
                                   16, 0, 0);
#else
  static_assert(kBytes == 0, "this architecture has no direct loads");
#endif
}

TC_DEVICE void commit_copies() {}

// vmcnt counts single loads and knows no groups, so this waits for all copies.
template <int kGroups>
TC_DEVICE void wait_copies() {
  asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
}

// Casts to the vector of `Element` that a builtin wants, or to a scalar if it has one element.
template <class Element, class From>
TC_DEVICE auto as_vector(const From& from) {
  constexpr int kCount = sizeof(From) / sizeof(Element);
  using Vector = Element __attribute__((ext_vector_type(kCount)));
  return bit_cast<Choose<kCount == 1, Element, Vector>>(from);
}

// Defines multiply for one instruction and one element type, where the target has the builtin.
#define TC_MULTIPLY(Mma, T, Element, builtin, ...)                                 \
  TC_DEVICE void multiply(Mma, Accumulator<Mma>& d, const FragmentA<Mma, T>& a,    \
                          const FragmentB<Mma, T>& b) {                            \
    d = bit_cast<Accumulator<Mma>>(                                                \
        __builtin_amdgcn_##builtin(as_vector<Element>(a), as_vector<Element>(b),   \
                                   as_vector<f32>(d) __VA_OPT__(, ) __VA_ARGS__)); \
  }

#if __has_builtin(__builtin_amdgcn_mfma_f32_32x32x8bf16_1k)
#if TC_MFMA_FLUSHES
TC_MULTIPLY(Flushing<Mfma32x32x8>, Half, _Float16, mfma_f32_32x32x8f16, 0, 0, 0)
TC_MULTIPLY(Flushing<Mfma16x16x16>, Half, _Float16, mfma_f32_16x16x16f16, 0, 0, 0)
#else
TC_MULTIPLY(Mfma32x32x8, Half, _Float16, mfma_f32_32x32x8f16, 0, 0, 0)
TC_MULTIPLY(Mfma16x16x16, Half, _Float16, mfma_f32_16x16x16f16, 0, 0, 0)
#endif
TC_MULTIPLY(Mfma32x32x8, BFloat, short, mfma_f32_32x32x8bf16_1k, 0, 0, 0)
TC_MULTIPLY(Mfma16x16x16, BFloat, short, mfma_f32_16x16x16bf16_1k, 0, 0, 0)
TC_MULTIPLY(Mfma32x32x2, f32, f32, mfma_f32_32x32x2f32, 0, 0, 0)
TC_MULTIPLY(Mfma16x16x4, f32, f32, mfma_f32_16x16x4f32, 0, 0, 0)
#endif

#if __has_builtin(__builtin_amdgcn_mfma_f32_16x16x8_xf32)
TC_MULTIPLY(Mfma16x16x8, f32, f32, mfma_f32_16x16x8_xf32, 0, 0, 0)
#endif

#if __has_builtin(__builtin_amdgcn_mfma_f32_32x32x16_f16)
TC_MULTIPLY(Mfma32x32x16, Half, _Float16, mfma_f32_32x32x16_f16, 0, 0, 0)
TC_MULTIPLY(Mfma32x32x16, BFloat, __bf16, mfma_f32_32x32x16_bf16, 0, 0, 0)
TC_MULTIPLY(Mfma16x16x32, Half, _Float16, mfma_f32_16x16x32_f16, 0, 0, 0)
TC_MULTIPLY(Mfma16x16x32, BFloat, __bf16, mfma_f32_16x16x32_bf16, 0, 0, 0)
#endif

#if __has_builtin(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32)
TC_MULTIPLY(WmmaRdna3, Half, _Float16, wmma_f32_16x16x16_f16_w32)
TC_MULTIPLY(WmmaRdna3, BFloat, short, wmma_f32_16x16x16_bf16_w32)
#endif

#if __has_builtin(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12)
TC_MULTIPLY(WmmaRdna4, Half, _Float16, wmma_f32_16x16x16_f16_w32_gfx12)
TC_MULTIPLY(WmmaRdna4, BFloat, short, wmma_f32_16x16x16_bf16_w32_gfx12)
#endif

#undef TC_MULTIPLY

// The same for int8. The builtin's arguments name the fragments `a` and `b`, and the `sums`.
#define TC_MULTIPLY_INT8(Mma, Element, builtin, ...)                                \
  TC_DEVICE void multiply(Mma, Accumulator<Mma>& d, const FragmentA<Mma, i8>& left, \
                          const FragmentB<Mma, i8>& right) {                        \
    const auto a = as_vector<Element>(left), b = as_vector<Element>(right);         \
    const auto sums = as_vector<i32>(d);                                            \
    d = bit_cast<Accumulator<Mma>>(__builtin_amdgcn_##builtin(__VA_ARGS__));        \
  }

#if __has_builtin(__builtin_amdgcn_mfma_i32_16x16x32_i8)
TC_MULTIPLY_INT8(MfmaInt16x16x32, i64, mfma_i32_16x16x32_i8, a, b, sums, 0, 0, 0)
#endif
#if defined(__gfx9_4_generic__)
// gfx9-4-generic shares gfx90a's entry, but has only the deeper instruction. Zeros fill its K.
TC_MULTIPLY_INT8(MfmaInt16x16x16, u32, mfma_i32_16x16x32_i8, i64(a), i64(b), sums, 0, 0, 0)
#elif __has_builtin(__builtin_amdgcn_mfma_i32_16x16x16i8)
TC_MULTIPLY_INT8(MfmaInt16x16x16, i32, mfma_i32_16x16x16i8, a, b, sums, 0, 0, 0)
#endif

// WMMA is told that both factors are signed, and that it must not clamp.
#if __has_builtin(__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32)
TC_MULTIPLY_INT8(WmmaIntRdna3, i32, wmma_i32_16x16x16_iu8_w32, true, a, true, b, sums, false)
#endif
#if __has_builtin(__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12)
TC_MULTIPLY_INT8(WmmaIntRdna4, i32, wmma_i32_16x16x16_iu8_w32_gfx12, true, a, true, b, sums, false)
#endif

#undef TC_MULTIPLY_INT8

}  // namespace tileconv
