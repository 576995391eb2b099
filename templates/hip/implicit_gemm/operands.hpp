// A convolution as the matrix product C(m, n) = sum over k of A(m, k) B(n, k), for one block.
//
//                m                n                   k
//   forward      pixel of y       channel of y        (tap, channel of x)
//   bwd_data     pixel of dx      channel of dx       (tap, channel of dy)
//   bwd_weight   channel of dy    (tap, channel of x) pixel of dy
//
// Strided backward-data is one such product for each phase of the stride: the pixels of a phase see
// the same subset of the taps, at stride 1.
//
// Every operand is a matrix whose columns run along channels. Its element (row, column) lies at the
// sum of a row's and a column's offsets, and exists if the sum of their coordinates is in range.
#pragma once

#include "common/index.hpp"

namespace tileconv::implicit_gemm {

// Whether the inputs have 8 bits, which bytes.hpp deals with.
template <class Config>
concept LoadsBytes = requires { typename Config::Stored; };

// The type of the inputs in memory. Config::T is their type in LDS.
template <class Config>
struct StoredType {
  using Type = typename Config::T;
};
template <LoadsBytes Config>
struct StoredType<Config> {
  using Type = typename Config::Stored;
};
template <class Config>
using Stored = typename StoredType<Config>::Type;

// A row or a column beyond the end of its matrix has a negative last coordinate.
TC_DEVICE bool both_exist(const auto& row, const auto& column) {
  return (row.at[2] | column.at[2]) >= 0;
}

template <class Offset, class Index>
struct Site {
  Offset offset;
  Index at[3];
};

template <class Config>
struct Product {
  using T = typename Config::T;
  using Index = typename Config::Index;
  using Row = Site<i64, Index>;
  using Column = Site<Index, Index>;
  static constexpr int kFirstAxis = 3 - Config::kDims;

  const GemmArguments& args;
  Index group, first_m, first_n, split;
  bool exists;
  // Along each axis: this block's stride phase, its taps, and where the first of them falls.
  Index phase[3] = {}, first_tap[3] = {}, origin[3];
  Divisor taps[3];
  // The ends of the pixels and the (tap, channel) pairs, and the start of this block's share of k.
  Index pixels, tap_channels, first_k;
  int steps;

  TC_DEVICE Product(const GemmArguments& arguments, Index block) : args(arguments) {
    first_n = take_digit(block, args.tiles_n) * Config::kTileN;
    group = take_digit(block, args.groups);
    pixels = args.pixels;
    tap_channels = args.channels.value;
    TC_UNROLL
    for (int a = kFirstAxis; a < 3; ++a) {
      taps[a] = args.axes[a].taps;
      origin[a] = -args.axes[a].pad;
      bool has_taps = true;
      if constexpr (Config::kBackwardData) {
        phase[a] = take_digit(block, args.axes[a].phases);
        has_taps = find_taps(a);
      }
      tap_channels *= has_taps ? Index(taps[a].value) : 0;
    }
    first_m = take_digit(block, args.tiles_m) * Config::kTileM;
    split = block;
    exists = split < args.splits;

    Index& end_k = Config::kBackwardWeight ? pixels : tap_channels;
    first_k = least<Index>(split * Index(args.split_length), end_k);
    end_k = least<Index>(first_k + Index(args.split_length), end_k);
    steps = (end_k - first_k + Config::kTileK - 1) / Config::kTileK;
  }

  // Finds the taps that reach this block's phase: the first, and then every tap_period-th.
  TC_DEVICE bool find_taps(int a) {
    const GemmAxis& axis = args.axes[a];
    Index pixel = phase[a] + Index(axis.pad);
    const Index wanted = take_digit(pixel, axis.stride);
    TC_NO_UNROLL
    for (Index tap = 0; tap < Index(axis.first_taps); ++tap) {
      Index shift = tap * Index(axis.dilation);
      if (take_digit(shift, axis.stride) != wanted) continue;
      first_tap[a] = tap;
      origin[a] = pixel - shift;
      if (tap >= Index(axis.long_phases)) taps[a] = axis.fewer_taps;
      return true;
    }
    return false;
  }

  // A pixel's place in a tensor whose coordinate along axis a is `coordinate(a, digit)`.
  template <class Coordinate>
  TC_DEVICE Row pixel(Index index, const i64 (&strides)[5], Coordinate coordinate) const {
    const bool real = index < pixels;
    Row row = {};
    // tma locates only its outputs, once a tile, so it can afford images of any size.
    using Offset = Choose<kSame<typename Config::Pipeline, pipeline::Tma>, i64, Index>;
    Offset offset = 0;
    TC_UNROLL
    for (int a = 2; a >= kFirstAxis; --a) {
      row.at[a] = coordinate(a, take_digit(index, args.axes[a].pixels));
      offset += row.at[a] * Offset(strides[2 + a]);
    }
    row.offset = index * strides[0] + offset;
    if (!real) row.at[2] = kOutside<Index>;
    return row;
  }

  // A (tap, channel) pair's place in a tensor, with `coordinate(a, digit)` along axis a.
  template <class Coordinate>
  TC_DEVICE Column tap(Index index, const i64 (&strides)[5], Coordinate coordinate) const {
    const bool real = index < tap_channels;
    if constexpr (Config::kPointwise) return channel(index, real, strides[1]);
    if (!real) index = 0;
    Column column = {take_digit(index, args.channels) * Index(strides[1])};
    TC_UNROLL
    for (int a = 2; a >= kFirstAxis; --a) {
      column.at[a] = coordinate(a, a == kFirstAxis ? index : take_digit(index, taps[a]));
      column.offset += column.at[a] * Index(strides[2 + a]);
    }
    if (!real) column.at[2] = kOutside<Index>;
    return column;
  }

  // A pixel of y, dy or dx.
  TC_DEVICE Row own_pixel(Index index, const i64 (&strides)[5]) const {
    Row row = pixel(index, strides, [&](int a, Index digit) {
      return Config::kBackwardData ? digit * Index(args.axes[a].stride.value) + phase[a] : digit;
    });
    if constexpr (Config::kBackwardData) {
      TC_UNROLL
      for (int a = kFirstAxis; a < 3; ++a) {
        if (row.at[a] >= Index(args.axes[a].own_extent)) row.at[2] = kOutside<Index>;
      }
    }
    return row;
  }

  // A (tap, channel) pair of w or dw.
  TC_DEVICE Column filter_tap(Index index, const i64 (&strides)[5]) const {
    return tap(index, strides, [&](int a, Index digit) {
      return Config::kBackwardData ? first_tap[a] + digit * Index(args.axes[a].tap_period) : digit;
    });
  }

  // One of the group's channels on the side that is not gathered.
  TC_DEVICE Column own_channel(Index index, i64 stride) const {
    return channel(index, index < Index(args.own_channels), stride);
  }

  static TC_DEVICE Column channel(Index index, bool real, i64 stride) {
    return {real ? index * Index(stride) : 0, {0, 0, real ? 0 : kOutside<Index>}};
  }
};

// The im2col matrix of x, or of dy in backward-data: rows are pixels, columns (tap, channel) pairs.
template <class Config>
struct GatheredOperand {
  using Index = typename Config::Index;
  const Product<Config>& product;

  TC_DEVICE auto base() const {
    const GemmArguments& args = product.args;
    return static_cast<const Stored<Config>*>(args.gathered.data) +
           product.group * args.channels.value * args.gathered.strides[1];
  }
  TC_DEVICE auto row(Index index) const {
    return product.pixel(index, product.args.gathered.strides, [&](int a, Index digit) {
      return digit * Index(product.args.axes[a].pixel_step) + product.origin[a];
    });
  }
  TC_DEVICE auto column(Index index) const {
    return product.tap(index, product.args.gathered.strides, [&](int a, Index digit) {
      return digit * Index(product.args.axes[a].tap_step);
    });
  }
  template <class Row, class Column>
  TC_DEVICE bool contains(const Row& row, const Column& column) const {
    if constexpr (Config::kPointwise) return both_exist(row, column);
    bool inside = true;
    TC_UNROLL
    for (int a = product.kFirstAxis; a < 3; ++a) {
      inside &= within(row.at[a] + column.at[a], Index(product.args.axes[a].gathered_extent));
    }
    return inside;
  }
};

// The operand that is not gathered and has no padding: w, or dy in backward-weight.
template <class Config>
struct DenseOperand {
  using Index = typename Config::Index;
  const Product<Config>& product;

  TC_DEVICE auto base() const {
    return static_cast<const Stored<Config>*>(product.args.dense.data) +
           product.group * product.args.dense_group_stride;
  }
  TC_DEVICE auto row(Index index) const {
    const auto& strides = product.args.dense.strides;
    if constexpr (Config::kBackwardWeight) {
      return product.own_pixel(index, strides);
    } else if constexpr (Config::kBackwardData) {
      return product.filter_tap(index, strides);
    } else {
      return product.own_channel(index, strides[0]);
    }
  }
  TC_DEVICE auto column(Index index) const {
    const auto& strides = product.args.dense.strides;
    if constexpr (Config::kBackwardWeight) {
      return product.own_channel(index, strides[1]);
    } else if constexpr (Config::kBackwardData) {
      return product.own_channel(index, strides[0]);
    } else {
      return product.filter_tap(index, strides);
    }
  }
  template <class Row, class Column>
  TC_DEVICE bool contains(const Row& row, const Column& column) const {
    return both_exist(row, column);
  }
};

template <class Config, bool kGathered>
using Operand = Choose<kGathered, GatheredOperand<Config>, DenseOperand<Config>>;

// An operand transposed, so that its columns are pixels, which are adjacent in a pointwise layer.
template <class Inner>
struct TransposedOperand {
  Inner inner;

  TC_DEVICE auto base() const { return inner.base(); }
  TC_DEVICE auto row(typename Inner::Index index) const { return inner.column(index); }
  TC_DEVICE auto column(typename Inner::Index index) const { return inner.row(index); }
  template <class Row, class Column>
  TC_DEVICE bool contains(const Row& row, const Column& column) const {
    return inner.contains(column, row);
  }
};

}  // namespace tileconv::implicit_gemm
