// What Hopper adds to the instruction layer: mbarriers, TMA and wgmma.
//
// The GPU's header and the host's define the same functions:
//   waves      uniform, increase_registers, decrease_registers
//   mbarriers  mbarrier_init, publish_mbarriers, mbarrier_arrive(_expect_tx), mbarrier_wait
//   TMA        prefetch_tensor_map, tma_load_box, tma_load_im2col, box_read, fence_proxy_async
//   wgmma      wgmma_fence, wgmma, wgmma_commit, wgmma_wait, wgmma_fence_operand
//   memory     red_add
// An mbarrier is 8 bytes of LDS. Its phase ends when all its arrivals have been made and all the
// bytes that they announced have landed.
#pragma once

namespace tileconv {

// The four waves of a warp group multiply together, each taking 16 rows of A, and 32 bytes along k.
// Elements of f32 are multiplied as TF32, and cannot be transposed.
constexpr int kGroupRows = 16 * kGroupWaves, kGroupDepthBytes = 32;
template <class T>
constexpr int kGroupDepth = kGroupDepthBytes / sizeof(T);
// TMA moves boxes whose rows are one span of the 128-byte swizzle, which repeats after eight rows.
// It rounds elements of f32 to TF32.
template <class T>
constexpr int kBoxColumns = kBoxPitch / sizeof(T);

// Where TMA's swizzle puts the byte at an LDS offset.
TC_DEVICE u32 box_swizzled(u32 offset) { return offset ^ offset / kBoxPitch % 8 * kChunkBytes; }

// An operand of wgmma: rows of a box, from an LDS offset on. The rows run along k. If it
// is transposed they run along m or n, which goes on in a box `next_box` bytes later. The hardware
// swizzles by the address, so a matrix may start at any row.
struct BoxMatrix {
  // The start and `next_box`, in chunks, as the low word of wgmma's matrix descriptor has them.
  u32 word;

  static TC_DEVICE BoxMatrix at(u32 offset, u32 next_box) {
    return {lds_address(offset) / kChunkBytes + (next_box / kChunkBytes << 16)};
  }
  TC_DEVICE BoxMatrix operator+(u32 bytes) const { return {word + bytes / kChunkBytes}; }
  TC_DEVICE u32 offset() const { return u16(word) * kChunkBytes - lds_address(0); }
  TC_DEVICE u32 next_box() const { return (word >> 16) * kChunkBytes; }
};

// Where tma_load_im2col starts: the first pixel, the offset of a filter tap that is added to every
// pixel, and the coordinate along the last axis. Both arrays start with the width.
struct PixelRun {
  int channel, pixel[3], shift[3], outer;
};

using WgmmaAccumulator = Accumulator<Mma16x8x16>;

}  // namespace tileconv

#if defined(TILECONV_HOST)
#include "isa/hopper_host.hpp"
#else
#include "isa/hopper_nvidia.hpp"
#include "isa/wgmma.hpp"
#endif
