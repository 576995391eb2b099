// Accesses to element `steps * pitch` from `base` in global memory, which happen only if `valid`.
// A load that does not happen gives zero.
//
// On NVIDIA each is one multiply-add and one predicated instruction. From C++, nvcc would rebuild
// the whole address under the predicate, at three times the cost. A 16-bit load brings its whole
// line into L2, since the next row of a plane follows.
#pragma once

namespace tileconv {

#if defined(__NVCC__)

#define TC_GUARDED(access) \
  "{.reg .pred p; .reg .b64 a; setp.ne.u32 p, %1, 0; mad.wide.s32 a, %3, %4, %2; @p " access ";}"
#define TC_PLACE "r"(u32(valid)), "l"(base), "r"(pitch), "r"(steps * int(sizeof(T)))

template <class T>
TC_DEVICE T load_if(bool valid, const T* base, int steps, int pitch) {
  if constexpr (kSame<T, f32>) {
    f32 value = 0;
    asm volatile(TC_GUARDED("ld.global.f32 %0, [a]") : "+f"(value) : TC_PLACE);
    return value;
  } else {
    u16 bits = 0;
    asm volatile(TC_GUARDED("ld.global.L2::128B.b16 %0, [a]") : "+h"(bits) : TC_PLACE);
    return T(bits);
  }
}

template <class T>
TC_DEVICE void store_if(bool valid, T* base, int steps, int pitch, T value) {
  if constexpr (kSame<T, f32>) {
    asm volatile(TC_GUARDED("st.global.f32 [a], %0")::"f"(value), TC_PLACE : "memory");
  } else {
    asm volatile(TC_GUARDED("st.global.b16 [a], %0")::"h"(u16(value)), TC_PLACE : "memory");
  }
}

#undef TC_PLACE
#undef TC_GUARDED

#else

template <class T>
TC_DEVICE T load_if(bool valid, const T* base, int steps, int pitch) {
  // A whole word needs no conversion, so its branch holds no wait, and it saves registers.
  if constexpr (kSame<T, f32>) return valid ? base[i64(steps) * pitch] : T{};
  return value_if(valid, base + i64(steps) * pitch);
}

template <class T>
TC_DEVICE void store_if(bool valid, T* base, int steps, int pitch, T value) {
  if (valid) base[i64(steps) * pitch] = value;
}

#endif

// Stores `words` at an offset in LDS if `valid`. On NVIDIA a pair of words takes no branch.
template <class Words>
TC_DEVICE void store_lds_if(bool valid, int offset, const Words& words) {
#if defined(__NVCC__)
  if constexpr (Words::kWords == 2) {
    asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.shared.v2.b32 [%1], {%2, %3};}" ::"r"(
                     u32(valid)),
                 "r"(lds_address(offset)), "r"(words.words[0]), "r"(words.words[1])
                 : "memory");
    return;
  }
#endif
  if (valid) lds_at<Words>(offset) = words;
}

}  // namespace tileconv
