// Where buffer loads find the elements of an operand.
//
// An element's offset is the sum of a fixed part, which a lane locates once, and a part that is
// linear in the digits of k. What does not exist gets an offset out of range. A descriptor starts
// at the first image that the tile touches, so 32 bits suffice for a tensor of any size.
#pragma once

#include "implicit_gemm/odometer.hpp"
#include "isa/buffer_load.hpp"

namespace tileconv::implicit_gemm {

// The taps under which a pixel sees no padding. Two axes share each word, and are tested at once.
template <class Config>
struct RealTaps {
  static constexpr int kWords = (Config::kDims + 1) / 2;
  static constexpr u32 kNoTap = 0xffff;
  u32 first[kWords] = {}, more[kWords] = {};

  RealTaps() = default;

  TC_DEVICE RealTaps(const Product<Config>& product, const int (&at)[3]) {
    TC_UNROLL
    for (int i = 0; i < Config::kDims; ++i) {
      const int extent = product.args.axes[2 - i].gathered_extent;
      // Backward-data walks backwards, which is forwards in a mirror.
      const int start = Config::kBackwardData ? extent - 1 - at[2 - i] : at[2 - i];
      const auto taps_before = [&](int edge) {
        return start < edge ? quotient(edge - start - 1, product.args.tap_distances[2 - i]) + 1 : 0;
      };
      const int begin = taps_before(0);
      const int end = least<int>(taps_before(extent), product.taps[2 - i].value);
      first[i / 2] |= (begin < end ? begin : kNoTap) << i % 2 * 16;
      more[i / 2] |= (begin < end ? end - begin - 1 : 0) << i % 2 * 16;
    }
  }

  TC_DEVICE bool contain(const Odometer<Config>& position) const {
    u32 taps[kWords] = {};
    TC_UNROLL
    for (int i = 0; i < Config::kDims; ++i) taps[i / 2] |= position.along(2 - i) << i % 2 * 16;
    bool inside = true;
    TC_UNROLL
    for (int i = 0; i < kWords; ++i) inside &= halves_within(taps[i], first[i], more[i]);
    return inside;
  }
};

// The gathered operand, which has padding, if kGathered, and otherwise the dense one.
template <class Config, bool kGathered>
struct BufferOperand {
  using T = typename Config::T;
  static constexpr int kFirstAxis = Product<Config>::kFirstAxis;
  static constexpr bool kWalksPixels = Config::kBackwardWeight;
  static constexpr bool kAcrossK = kWalksPixels || (Config::kBackwardData && !kGathered);

  // What does not depend on k: an offset in bytes, and a pixel's taps or a tap's coordinates.
  struct Fixed {
    u32 offset;
    RealTaps<Config> taps;
    int at[3];
  };

  const Product<Config>& product;
  // The bytes from one value of each digit of k to the next.
  u32 pitches[3], other_pitch;

  TC_DEVICE explicit BufferOperand(const Product<Config>& product)
      : product(product),
        other_pitch(kWalksPixels ? stride(0)
                    : kAcrossK   ? stride(1) / sizeof(T)
                                 : 1) {
    TC_UNROLL
    for (int a = kFirstAxis; a < 3; ++a) pitches[a] = opaque_uniform(digit_step(a) * stride(2 + a));
  }

  TC_DEVICE Operand<Config, kGathered> operand() const { return {product}; }
  TC_DEVICE const Tensor& tensor() const {
    return kGathered ? product.args.gathered : product.args.dense;
  }
  TC_DEVICE u32 stride(int axis) const { return tensor().strides[axis] * sizeof(T); }

  // How far along an axis of the tensor one unit of that axis's digit of k goes.
  TC_DEVICE u32 digit_step(int a) const {
    const GemmAxis& axis = product.args.axes[a];
    if constexpr (kGathered) return kWalksPixels ? axis.pixel_step : axis.tap_step;
    return Config::kBackwardData ? axis.tap_period : 1;
  }

  // The image that holds the first pixel of the tile at k. Weights have no images.
  TC_DEVICE int first_image(int k) const {
    if constexpr (!kGathered && !kWalksPixels) return 0;
    return quotient(kWalksPixels ? k : product.first_m, product.args.image_pixels);
  }

  // The group's first channel in an image, or in a filter of the weights.
  TC_DEVICE const T* image(u32 index) const {
    return operand().base() + index * tensor().strides[0];
  }

  // The descriptor of the tile at k, less its first `skipped` images or filters.
  TC_DEVICE BufferDescriptor descriptor(int k, int skipped = 0) const {
    const i64 span = kGathered ? product.args.gathered_span : product.args.dense_span;
    return BufferDescriptor::between(image(first_image(k) + skipped),
                                     static_cast<const T*>(tensor().data) + span);
  }

  // Locates index `own` of m or n. A channel past the last reads the first, and is never stored.
  TC_DEVICE Fixed locate(int own) const {
    Fixed fixed;
    if constexpr (kAcrossK) {
      const auto column = operand().column(own);
      fixed.offset = column.offset * sizeof(T);
      TC_UNROLL
      for (int a = kFirstAxis; a < 3; ++a) {
        const int start = kGathered ? product.origin[a] : product.first_tap[a];
        fixed.at[a] = column.at[a] + start;
        fixed.offset += start * stride(2 + a);
      }
    } else {
      const auto row = operand().row(own);
      fixed.offset = u32(row.offset) * sizeof(T) - first_image(0) * stride(0);
      if constexpr (kGathered) fixed.taps = {product, row.at};
    }
    return fixed;
  }

  // The offset of an element from the descriptor of the tile at k.
  TC_DEVICE u32 offset(const Fixed& fixed, const Odometer<Config>& position, int k) const {
    u32 moving = (position.channel_or_image() - (kWalksPixels ? first_image(k) : 0)) * other_pitch;
    bool exists = position.exists(product);
    TC_UNROLL
    for (int a = kFirstAxis; a < 3; ++a) {
      moving = opaque(moving + position.along(a) * pitches[a]);  // as one multiply-add
      if constexpr (kGathered && kWalksPixels) {
        const u32 at = fixed.at[a] + position.along(a) * digit_step(a);
        exists &= at < u32(product.args.axes[a].gathered_extent);
      }
    }
    if constexpr (!kGathered) return fixed.offset + (exists ? moving : kOutOfRange);
    return (kWalksPixels ? exists : fixed.taps.contain(position)) ? fixed.offset + moving
                                                                  : kOutOfRange;
  }
};

}  // namespace tileconv::implicit_gemm
