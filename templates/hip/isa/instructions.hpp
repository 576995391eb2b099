// Which lane holds which element of each matrix instruction, D(m, n) += A(m, k) B(n, k).
//
// A lane holds kA, kB and kD elements of A, B and D. `a`, `b` and `d` give the row and column of
// its e-th. Elements come in aligned runs of kRun along k, and of kAccRun along n.
#pragma once

namespace tileconv {

struct Place {
  int row, column;
};

// NVIDIA's mma.m16n8k32 for int8 (four elements a register), m16n8k16 for 16-bit types (two) and
// m16n8k8 for TF32 (one).
template <int kPerRegister>
struct MmaSync {
  static constexpr int kM = 16, kN = 8, kK = 8 * kPerRegister;
  static constexpr int kA = 4 * kPerRegister, kB = 2 * kPerRegister, kD = 4;
  static constexpr int kRun = kPerRegister, kAccRun = 2;

  static TC_DEVICE constexpr Place a(int lane, int e) {
    return {lane / 4 + e / kRun % 2 * 8, (lane % 4 + e / kRun / 2 * 4) * kRun + e % kRun};
  }
  static TC_DEVICE constexpr Place b(int lane, int e) {
    return {lane / 4, (lane % 4 + e / kRun * 4) * kRun + e % kRun};
  }
  static TC_DEVICE constexpr Place d(int lane, int e) {
    return {lane / 4 + e / 2 * 8, lane % 4 * 2 + e % 2};
  }
};
using Mma16x8x32 = MmaSync<4>;
using Mma16x8x16 = MmaSync<2>;
using Mma16x8x8 = MmaSync<1>;

// CDNA's square MFMA instructions, on 64 lanes.
template <int kSide, int kDepth>
struct Mfma {
  static constexpr int kM = kSide, kN = kSide, kK = kDepth;
  static constexpr int kA = kSide * kDepth / 64, kB = kA, kD = kSide * kSide / 64;
  static constexpr int kRun = kA, kAccRun = 1;

  static TC_DEVICE constexpr Place a(int lane, int e) {
    return {lane % kSide, lane / kSide * kA + e};
  }
  static TC_DEVICE constexpr Place b(int lane, int e) { return a(lane, e); }
  static TC_DEVICE constexpr Place d(int lane, int e) {
    return {e / 4 * 8 + lane / kSide * 4 + e % 4, lane % kSide};
  }
};
using Mfma32x32x16 = Mfma<32, 16>;
using Mfma32x32x8 = Mfma<32, 8>;
using Mfma16x16x32 = Mfma<16, 32>;
using Mfma16x16x16 = Mfma<16, 16>;
using Mfma16x16x8 = Mfma<16, 8>;
using Mfma16x16x4 = Mfma<16, 4>;
using Mfma32x32x2 = Mfma<32, 2>;
using MfmaInt16x16x32 = Mfma<16, 32>;
using MfmaInt16x16x16 = Mfma<16, 16>;

// gfx90a's 16-bit MFMA counts subnormal factors as zero. There `Flushing` names the bare fp16
// instruction, around which isa/subnormals.hpp builds a `multiply` that keeps them.
#if defined(__gfx90a__) || defined(TILECONV_ARCH_gfx90a)
#define TC_MFMA_FLUSHES 1
#else
#define TC_MFMA_FLUSHES 0
#endif
template <class Mma>
struct Flushing : Mma {};

// RDNA3's WMMA, in which both halves of a wave hold all of A and B.
struct WmmaRdna3 {
  static constexpr int kM = 16, kN = 16, kK = 16, kA = 16, kB = 16, kD = 8, kRun = 8, kAccRun = 1;

  static TC_DEVICE constexpr Place a(int lane, int e) { return {lane % 16, e}; }
  static TC_DEVICE constexpr Place b(int lane, int e) { return a(lane, e); }
  static TC_DEVICE constexpr Place d(int lane, int e) { return {2 * e + lane / 16, lane % 16}; }
};

struct WmmaRdna4 {
  static constexpr int kM = 16, kN = 16, kK = 16, kA = 8, kB = 8, kD = 8, kRun = 4, kAccRun = 1;

  static TC_DEVICE constexpr Place a(int lane, int e) {
    return {lane % 16, e / 4 * 8 + lane / 16 * 4 + e % 4};
  }
  static TC_DEVICE constexpr Place b(int lane, int e) { return a(lane, e); }
  static TC_DEVICE constexpr Place d(int lane, int e) { return {lane / 16 * 8 + e, lane % 16}; }
};

using WmmaIntRdna3 = WmmaRdna3;

struct WmmaIntRdna4 : WmmaRdna4 {
  static constexpr int kRun = 8;

  static TC_DEVICE constexpr Place a(int lane, int e) { return {lane % 16, lane / 16 * 8 + e}; }
  static TC_DEVICE constexpr Place b(int lane, int e) { return a(lane, e); }
};

// kCount of AMD's instructions in a row along k, as they are read from LDS. Any order of k that A
// and B share gives the same product, so a lane takes adjacent elements, in fewer and wider reads.
template <class Mma, int kCount>
struct Joined {
  static constexpr int kM = Mma::kM, kN = Mma::kN, kK = Mma::kK * kCount;
  static constexpr int kA = Mma::kA * kCount, kB = kA, kRun = least(kA, 8);

  static TC_DEVICE constexpr Place a(int lane, int e) {
    return {Mma::a(lane, 0).row, Mma::a(lane, 0).column / Mma::kRun * kA + e};
  }
  static TC_DEVICE constexpr Place b(int lane, int e) {
    return {Mma::b(lane, 0).row, Mma::b(lane, 0).column / Mma::kRun * kB + e};
  }
};

// Plain multiply-adds: each lane owns one result, and holds a chunk of its row and of its column.
template <int kLanes, int kDepth>
struct Fma {
  static constexpr int kM = 8, kN = kLanes / 8, kK = kDepth;
  static constexpr int kA = kDepth, kB = kDepth, kD = 1, kRun = kDepth, kAccRun = 1;

  static TC_DEVICE constexpr Place a(int lane, int e) { return {lane / kN, e}; }
  static TC_DEVICE constexpr Place b(int lane, int e) { return {lane % kN, e}; }
  static TC_DEVICE constexpr Place d(int lane, int) { return {lane / kN, lane % kN}; }
};
using Fma8x4x4 = Fma<32, 4>;
using Fma8x4x8 = Fma<32, 8>;
using Fma8x4x16 = Fma<32, 16>;
using Fma8x8x4 = Fma<64, 4>;
using Fma8x8x8 = Fma<64, 8>;
using Fma8x8x16 = Fma<64, 16>;

// Plain multiply-adds on a register tile of 4 x 4 results in each lane. Its operands are 4 x 4 too,
// so they are read in whole chunks along either axis. NVIDIA's LDS reads twice as fast when lanes
// that differ in only their first bit, or only their second, ask for the same chunk.
struct Fma16x32x4 {
  static constexpr int kSide = 4, kM = 16, kN = 32, kK = kSide;
  static constexpr int kA = kSide * kSide, kB = kA, kD = kA, kRun = kSide, kAccRun = kSide;

  static TC_DEVICE constexpr Place a(u32 lane, int e) {
    return {int(lane % 2 + lane / 16 * 2) * kSide + e / kSide, e % kSide};
  }
  static TC_DEVICE constexpr Place b(u32 lane, int e) {
    return {int(lane / 2 % 8) * kSide + e / kSide, e % kSide};
  }
  static TC_DEVICE constexpr Place d(u32 lane, int e) {
    return {a(lane, e).row, b(lane, e % kSide * kSide).row};
  }
};

// The layout of the accumulators when each lane computes a column by itself.
template <int kRows>
struct OwnColumn {
  static constexpr int kM = kRows, kN = kWaveSize, kD = kRows, kAccRun = 1;

  static TC_DEVICE constexpr Place d(int lane, int e) { return {e, lane}; }
};

template <class Mma>
constexpr bool kHoldsRegisterTiles = kSame<Mma, Fma16x32x4>;

TC_DEVICE void multiply(Fma16x32x4, Accumulator<Fma16x32x4>& d, const FragmentA<Fma16x32x4, f32>& a,
                        const FragmentB<Fma16x32x4, f32>& b) {
  constexpr int kSide = Fma16x32x4::kSide;
  TC_UNROLL
  for (int k = 0; k < kSide; ++k) {
    TC_UNROLL
    for (int e = 0; e < Fma16x32x4::kD; ++e) {
      d.values[e] += a.get(e / kSide * kSide + k) * b.get(e % kSide * kSide + k);
    }
  }
}

TC_DEVICE f32 to_float(Half value);

template <int kLanes, int kDepth, class T>
TC_DEVICE void multiply(Fma<kLanes, kDepth>, Accumulator<Fma<kLanes, kDepth>>& d,
                        const Pack<T, kDepth>& a, const Pack<T, kDepth>& b) {
  TC_UNROLL
  for (int k = 0; k < kDepth; ++k) {
    if constexpr (kSame<T, i8>) {
      add_integer(d.values[0], a.get(k) * b.get(k));
    } else {
      d.values[0] += to_float(a.get(k)) * to_float(b.get(k));
    }
  }
}

}  // namespace tileconv
