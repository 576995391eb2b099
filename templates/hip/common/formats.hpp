// Elements whose type is known only at run time, as a `Format`.
//
// Results are rounded to nearest even. Integers and 8-bit floats saturate, and an integer stores
// NaN as 0. All targets share this arithmetic, so the emulator runs the code that a GPU runs.
#pragma once

#include "common/runs.hpp"

namespace tileconv {

constexpr u32 kFractionBits = 23, kExponentBias = 127;

TC_DEVICE f32 power_of_two(int exponent) {
  return bit_cast<f32>((kExponentBias + exponent) << kFractionBits);
}

// The nearest whole number to a value that is not negative. From 2^23 on, all are whole.
TC_DEVICE f32 nearest_whole(f32 value) {
  return value < 0x1p23f ? value + 0x1p23f - 0x1p23f : value;
}

// The value of an 8-bit float's bits, if they are those of a finite number without its sign.
TC_DEVICE f32 byte_float_magnitude(const Format& format, u32 bits) {
  const int fraction = format.fraction_bits, bias = format.bias;
  if (bits >> fraction == 0) return f32(bits) * power_of_two(1 - bias - fraction);
  return bit_cast<f32>((bits << (kFractionBits - fraction)) +
                       ((kExponentBias - bias) << kFractionBits));
}

TC_DEVICE f32 from_byte_float(const Format& format, u8 byte) {
  constexpr u32 kNan = 0x7fc00000, kInfinite = 0x7f800000, kInfiniteByte = 0x7c;
  const u32 bits = byte & 0x7f, sign = u32(byte & 0x80) << 24;
  u32 result = bit_cast<u32>(byte_float_magnitude(format, bits));
  if (bits > format.largest) result = bits == kInfiniteByte ? kInfinite : kNan;
  return bit_cast<f32>(format.is_fnuz && byte == 0x80 ? kNan : result | sign);
}

TC_DEVICE u8 to_byte_float(const Format& format, f32 value) {
  if (is_nan(value)) return format.is_fnuz ? 0x80 : 0x7f;
  const int fraction = format.fraction_bits, bias = format.bias, dropped = kFractionBits - fraction;
  const f32 size = least(magnitude(value), byte_float_magnitude(format, format.largest));
  u32 bits = bit_cast<u32>(size) - ((kExponentBias - bias) << kFractionBits);
  bits = (bits + (1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
  if (size < power_of_two(1 - bias)) bits = nearest_whole(size * power_of_two(bias + fraction - 1));
  return format.is_fnuz && bits == 0 ? 0 : bits | (bit_cast<u32>(value) >> 24 & 0x80);
}

// The nearest integer from -largest - 1 to largest.
TC_DEVICE i32 to_integer(f32 value, i32 largest) {
  if (is_nan(value)) return 0;
  const f32 size = nearest_whole(magnitude(value));
  if (size >= f32(u32(largest) + 1)) return value < 0 ? -largest - 1 : largest;
  return value < 0 ? -i32(size) : i32(size);
}

// One result, as the `Runs` of an epilogue. Whatever type the epilogue asks for, the tensors that
// lie like the output have the output's format.
struct FormattedElement : Scattered<f32> {
  const Format& format;

  TC_DEVICE bool is_integer() const { return format.fraction_bits == 0; }
  TC_DEVICE bool is_half() const { return format.fraction_bits == 10; }

  template <class U>
  TC_DEVICE U& at(const void* tensor) const {
    return static_cast<U*>(const_cast<void*>(tensor))[offset(0)];
  }

  template <class>
  TC_DEVICE Loaded<f32> load(const void* tensor) const {
    f32 value;
    if (format.bytes == 4) {
      value = is_integer() ? f32(at<i32>(tensor)) : at<f32>(tensor);
    } else if (format.bytes == 2) {
      value = is_half() ? to_float(at<Half>(tensor)) : to_float(at<BFloat>(tensor));
    } else {
      value = is_integer() ? f32(at<i8>(tensor)) : from_byte_float(format, at<u8>(tensor));
    }
    Loaded<f32> loaded;
    loaded.packs[0].put(0, value);
    return loaded;
  }

  TC_DEVICE void store(void* tensor, const f32 (&values)[1]) const {
    const f32 value = values[0];
    if (format.bytes == 4) {
      at<i32>(tensor) = is_integer() ? to_integer(value, 0x7fffffff) : bit_cast<i32>(value);
    } else if (format.bytes == 2) {
      at<u16>(tensor) = is_half() ? pack_pair<Half>(value, 0) : pack_pair<BFloat>(value, 0);
    } else {
      at<u8>(tensor) = is_integer() ? to_integer(value, 0x7f) : to_byte_float(format, value);
    }
  }
};

}  // namespace tileconv
