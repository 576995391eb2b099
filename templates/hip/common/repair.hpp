// Keeps a NaN or Inf within the outputs that depend on it.
//
// Block-diagonal and banded forms multiply foreign data by zero, which is NaN if that data is not
// finite. A kernel that finds a sum that is not finite computes it again here, from the products
// that belong to it and no others. This is slow, so a sum that has become NaN stops at once.
#pragma once

#include "common/index.hpp"

namespace tileconv {

// A position in x or y, or a tap and a pair of channels in w.
struct Element {
  int outer, channel, at[3];
};

template <class T>
TC_DEVICE f32 value_at(const Tensor& tensor, const Element& element) {
  i64 offset = element.outer * tensor.strides[0] + element.channel * tensor.strides[1];
  TC_UNROLL
  for (int a = 0; a < 3; ++a) offset += element.at[a] * tensor.strides[2 + a];
  return to_float(static_cast<const T*>(tensor.data)[offset]);
}

// One element of y, or of dx when kBackward.
template <class T, bool kBackward>
TC_DEVICE f32 recompute_activation(const Definition& conv, const Element& result) {
  int group = result.channel;
  const int own = take_digit(group, kBackward ? conv.group_inputs : conv.group_outputs);
  const int channels = (kBackward ? conv.group_outputs : conv.group_inputs).value;
  f32 sum = 0;
  TC_NO_UNROLL
  for (int tap = 0; tap < conv.taps && sum == sum; ++tap) {
    Element source{result.outer}, weight{result.channel, own};
    bool inside = true, hit = true;
    int rest = tap;
    TC_UNROLL
    for (int a = 2; a >= 0; --a) {
      const DefinedAxis& axis = conv.axes[a];
      weight.at[a] = take_digit(rest, axis.filter);
      const int shift = weight.at[a] * axis.dilation - axis.pad;
      source.at[a] = kBackward ? result.at[a] - shift : result.at[a] * axis.stride.value + shift;
      if (kBackward) hit &= source.at[a] >= 0 && take_digit(source.at[a], axis.stride) == 0;
      inside &= within(source.at[a], kBackward ? int(axis.output.value) : axis.input);
    }
    if (kBackward && !(hit && inside)) continue;
    TC_NO_UNROLL
    for (int c = 0; c < channels; ++c) {
      source.channel = group * channels + c;
      if (kBackward) weight.outer = source.channel;
      if (!kBackward) weight.channel = c;
      sum += (inside ? value_at<T>(conv.source, source) : 0) * value_at<T>(conv.partner, weight);
    }
  }
  return sum;
}

// The share of one element of dw that comes from pixels first, first + step, ... of dy.
template <class T>
TC_DEVICE f32 recompute_weight(const Definition& conv, const Element& result, int first, int step) {
  const int group = quotient(result.outer, conv.group_outputs);
  f32 sum = 0;
  TC_NO_UNROLL
  for (int pixel = first; pixel < conv.pixels && sum == sum; pixel += step) {
    Element x{0, group * int(conv.group_inputs.value) + result.channel}, dy{pixel, result.outer};
    bool inside = true;
    TC_UNROLL
    for (int a = 2; a >= 0; --a) {
      const DefinedAxis& axis = conv.axes[a];
      dy.at[a] = take_digit(dy.outer, axis.output);
      x.at[a] = dy.at[a] * axis.stride.value + result.at[a] * axis.dilation - axis.pad;
      inside &= within(x.at[a], axis.input);
    }
    x.outer = dy.outer;
    sum += (inside ? value_at<T>(conv.source, x) : 0) * value_at<T>(conv.partner, dy);
  }
  return sum;
}

}  // namespace tileconv
