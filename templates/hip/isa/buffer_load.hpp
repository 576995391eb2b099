// Range-checked loads from global memory, which give zeros outside their descriptor's range.
//
// On AMD these are buffer loads: the descriptor lives in scalar registers, and a lane needs only a
// 32-bit offset and no branch. Elsewhere the check is spelled out, which is how the host tests it.
#pragma once

namespace tileconv {

// An offset outside every descriptor's range, also after an offset inside it has been added.
constexpr u32 kOutOfRange = 1u << 31;
static_assert(kDescriptorBytes < kOutOfRange);

// Whether first <= pair <= first + more, in both 16-bit halves.
TC_DEVICE bool halves_within(u32 pair, u32 first, u32 more) {
#if defined(__AMDGCN__)
  const auto past = as_vector<u16>(pair) - as_vector<u16>(first);
  return bit_cast<u32>(__builtin_elementwise_min(past, as_vector<u16>(more))) ==
         bit_cast<u32>(past);
#else
  return u16(pair - first) <= u16(more) && u16((pair >> 16) - (first >> 16)) <= more >> 16;
#endif
}

// The last word of a buffer's descriptor, as LLVM's AMDGPU dialect forms it. Its format is ignored,
// but must not be zero. RDNA also wants bit 24, and mode 3 to check an offset against the size.
#if defined(__GFX9__)
constexpr u32 kDescriptorFlags = 7 << 12 | 4 << 15;
#elif defined(__GFX10__) || defined(__GFX11__) || defined(__gfx1200__) || defined(__gfx1201__) || \
    defined(__gfx12_generic__)
constexpr u32 kDescriptorFlags = 7 << 12 | 4 << 15 | 1 << 24 | 3 << 28;
#else
constexpr u32 kDescriptorFlags = 0;
#endif

struct BufferDescriptor {
#if defined(__AMDGCN__)
  __amdgpu_buffer_rsrc_t buffer;
#else
  const u8* first;
  u32 bytes;
#endif

  BufferDescriptor() = default;

  // Describes so many bytes. The default suits offsets that are either real or out of range.
  TC_DEVICE explicit BufferDescriptor(const void* first, u32 bytes = kDescriptorBytes) {
#if defined(__AMDGCN__)
    // Unless each descriptor seems to have flags of its own, the compiler copies them in the loop.
    const u32 flags = opaque_uniform(kDescriptorFlags, bytes);
    buffer = __builtin_amdgcn_make_buffer_rsrc(const_cast<void*>(first), 0, bytes, flags);
#else
    this->first = static_cast<const u8*>(first);
    this->bytes = bytes;
#endif
  }

  // Describes as much of [first, end) as an offset can reach.
  static TC_DEVICE BufferDescriptor between(const void* first, const void* end) {
    const i64 length = static_cast<const u8*>(end) - static_cast<const u8*>(first);
    return BufferDescriptor(first, length < 0 ? 0 : least<i64>(length, kDescriptorBytes));
  }

  // A chunk or half of one, at a byte offset that is a multiple of its size, and `further` bytes
  // on. That is the same in all lanes. The hardware may not check it, so it must stay within the
  // range.
  template <class Piece>
  TC_DEVICE Piece load(u32 offset, u32 further = 0) const {
#if defined(__AMDGCN__)
    static_assert(sizeof(Piece) * kDescriptorFlags != 0,
                  "unknown descriptors: remove `buffer_loads`");
    if constexpr (sizeof(Piece) == kChunkBytes) {
      return bit_cast<Piece>(__builtin_amdgcn_raw_buffer_load_b128(buffer, offset, further, 0));
    } else {
      return bit_cast<Piece>(__builtin_amdgcn_raw_buffer_load_b64(buffer, offset, further, 0));
    }
#else
    if (u64(offset) + sizeof(Piece) > bytes) return {};
    if (u64(offset) + further + sizeof(Piece) > bytes) __builtin_trap();
    return *reinterpret_cast<const Piece*>(first + offset + further);
#endif
  }
};

}  // namespace tileconv
