// Moves operands of matrix instructions from LDS into registers.
//
// `address(row, k)` gives the LDS offset of an element of A(m, k) or B(n, k). Each aligned chunk
// along k is contiguous, or along the row when kTransposed. A layout between the two gives kAlongK,
// the elements that are contiguous along k.
#pragma once

namespace tileconv {

TC_DEVICE int lane_index() { return thread_index() % kWaveSize; }
TC_DEVICE int wave_index() { return thread_index() / kWaveSize; }

template <class T>
TC_DEVICE T& lds_at(int offset) {
  return *reinterpret_cast<T*>(lds_base() + offset);
}

// A place in LDS that a loop keeps in a register, and moves by bytes. On AMD it is a pointer, since
// the compiler learns too late where LDS starts, and would add that to an offset at every use.
#if defined(__AMDGCN__)
using LdsPointer = const __attribute__((address_space(3))) u8*;
TC_DEVICE LdsPointer lds_pointer(int offset) { return (LdsPointer)lds_storage + offset; }
template <class T>
TC_DEVICE const T& lds_at(LdsPointer pointer) {
  return *(const T*)pointer;
}
#else
using LdsPointer = int;
TC_DEVICE LdsPointer lds_pointer(int offset) { return offset; }
#endif

// Joins the low halves of two words, or their high halves: a step in transposing 16-bit elements.
TC_DEVICE u32 join_halves(u32 first, u32 second, bool high) {
#if defined(__NVCC__)
  u32 word;
  asm("prmt.b32 %0, %1, %2, %3;"
      : "=r"(word)
      : "r"(first), "r"(second), "r"(high ? 0x7632 : 0x5410));
  return word;
#elif defined(__AMDGCN__) && !defined(__GFX6__) && !defined(__GFX7__)
  return __builtin_amdgcn_perm(second, first, high ? 0x07060302 : 0x05040100);
#else
  return high ? first >> 16 | (second & 0xffff0000) : (first & 0xffff) | second << 16;
#endif
}

// The nearest value from `low` up, from `high` down, and between the two. NaN stays NaN.
#if defined(__NVCC__)
TC_DEVICE f32 at_least(f32 value, f32 low) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(value) : "f"(low));
  return value;
}
TC_DEVICE f32 at_most(f32 value, f32 high) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(value) : "f"(high));
  return value;
}
#else
TC_DEVICE f32 at_least(f32 value, f32 low) { return value < low ? low : value; }
TC_DEVICE f32 at_most(f32 value, f32 high) { return value > high ? high : value; }
#endif
TC_DEVICE f32 clamp(f32 value, f32 low, f32 high) { return at_most(at_least(value, low), high); }

// The nearest value from 0 to 1, which costs NVIDIA no instruction. NaN may become any of them.
TC_DEVICE f32 saturate(f32 value) {
#if defined(__NVCC__)
  asm("cvt.sat.f32.f32 %0, %0;" : "+f"(value));
  return value;
#else
  return clamp(value, 0, 1);
#endif
}

// The absolute value, in the form that becomes a modifier of the instruction that uses it.
TC_DEVICE f32 magnitude(f32 value) {
#if defined(__NVCC__)
  asm("abs.f32 %0, %0;" : "+f"(value));
  return value;
#else
  return __builtin_fabsf(value);
#endif
}

// Makes nvcc form a pointer to global memory here and now, rather than again in each access.
template <class T>
TC_DEVICE T* settled(T* pointer) {
#if defined(__NVCC__)
  asm("" : "+l"(pointer));
  __builtin_assume(__nv_isGlobal_impl(pointer));
#endif
  return pointer;
}

// An element of global memory if `valid`, and otherwise zero.
template <class T>
TC_DEVICE T value_if(bool valid, const T* from) {
#if defined(__AMDGCN__)
  return *or_zeros(valid, from);
#else
  return valid ? *from : T{};
#endif
}

// Sets kRun elements, which must still be zero, from global memory if `valid`.
template <int kRun, class T, int kCount>
TC_DEVICE void read_if(bool valid, Pack<T, kCount>& pack, int index, const T* from) {
#if defined(__AMDGCN__)
  pack.template read<kRun>(index, or_zeros(valid, from));
#else
  if (valid) pack.template read<kRun>(index, from);
#endif
}

// Whether ldmatrix can load these fragments. It transposes 16-bit elements only.
template <class Mma, bool kTransposed>
constexpr bool kLoadsMatrices =
#if defined(__NVCC__)
    kSame<Mma, Mma16x8x16> || (kSame<Mma, Mma16x8x8> && !kTransposed);
#else
    false;
template <int kCount, bool kTransposed>
TC_DEVICE void load_matrices(u32 (&words)[kCount], int row);
#endif

// Before a read of LDS that it knows nothing about, the compiler waits for all of gfx950's direct
// loads. `__restrict__` is knowledge enough, and leaves the waiting to wait_copies.
#if defined(__gfx950__)
template <int kRun, class T, int kCount>
TC_DEVICE void read_lds(Pack<T, kCount>& pack, int index, const T* __restrict__ from) {
  using Unit = Choose<sizeof(T) == 1, u8, u16>;
  using Run = Unit __attribute__((ext_vector_type(kRun * sizeof(T) / sizeof(Unit))));
  const Run run = *reinterpret_cast<const Run*>(from);
  pack.template read<kRun>(index, reinterpret_cast<const T*>(&run));
}
#else
template <int kRun, class T, int kCount>
TC_DEVICE void read_lds(Pack<T, kCount>& pack, int index, const T* from) {
  pack.template read<kRun>(index, from);
}
#endif

// Reads a lane's own elements, kRun at a time.
template <class T, int kCount, int kRun, class Address>
TC_DEVICE Pack<T, kCount> load_elements(Address address_of_element) {
  Pack<T, kCount> fragment = {};
  TC_UNROLL
  for (int e = 0; e < kCount; e += kRun) {
    read_lds<kRun>(fragment, e, &lds_at<T>(address_of_element(e)));
  }
  return fragment;
}

template <class Mma, class T, bool kTransposed, int kAlongK = kTransposed ? 1 : kChunk<T>,
          class Address>
TC_DEVICE FragmentA<Mma, T> load_a(Address address) {
  const u32 lane = lane_index();
  if constexpr (kLoadsMatrices<Mma, kTransposed>) {
    FragmentA<Mma, T> fragment;
    load_matrices<4, kTransposed>(fragment.words, kTransposed
                                                      ? address(lane & 8, lane % 8 + lane / 16 * 8)
                                                      : address(lane % 16, lane / 16 * kChunk<T>));
    return fragment;
  } else {
    return load_elements<T, Mma::kA, least(kAlongK, Mma::kRun)>(
        [&](int e) { return address(Mma::a(lane, e).row, Mma::a(lane, e).column); });
  }
}

// Loads kCount fragments of B that are adjacent along n.
template <class Mma, class T, bool kTransposed, int kCount,
          int kAlongK = kTransposed ? 1 : kChunk<T>, class Address>
TC_DEVICE void load_b(FragmentB<Mma, T>* fragments, Address address) {
  const u32 lane = lane_index();
  if constexpr (kLoadsMatrices<Mma, kTransposed>) {
    const auto row = [&](int n) {
      return kTransposed ? address(n, lane % 16) : address(n + lane % 8, lane / 8 % 2 * kChunk<T>);
    };
    TC_UNROLL
    for (int i = 0; i + 1 < kCount; i += 2) {
      u32 words[4];
      load_matrices<4, kTransposed>(words, row((i + lane / 16) * Mma::kN));
      fragments[i] = {words[0], words[1]};
      fragments[i + 1] = {words[2], words[3]};
    }
    if constexpr (kCount % 2 == 1) {
      load_matrices<2, kTransposed>(fragments[kCount - 1].words, row((kCount - 1) * Mma::kN));
    }
  } else {
    TC_UNROLL
    for (int i = 0; i < kCount; ++i) {
      fragments[i] = load_elements<T, Mma::kB, least(kAlongK, Mma::kRun)>([&](int e) {
        return address(i * Mma::kN + Mma::b(lane, e).row, Mma::b(lane, e).column);
      });
    }
  }
}

// A multiply in which b is zero over the second half of k. NVIDIA has a cheaper form, which leaves
// that half of a out, and the host follows it.
template <class Mma, class A, class B>
TC_DEVICE void multiply_first_half(Mma mma, Accumulator<Mma>& d, A a, const B& b) {
  if constexpr (kSame<Mma, Mma16x8x16>) a.words[2] = a.words[3] = 0;
  multiply(mma, d, a, b);
}

}  // namespace tileconv
