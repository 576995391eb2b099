// Hopper's mbarriers, TMA and wgmma on the CPU.
//
// Nothing happens before it must. A TMA copy poisons its target at once and lands when its mbarrier
// is waited for, and wgmma reads LDS only when its wave waits for it. Releasing a box after an
// ordinary load from it, with no proxy fence between, is an error.
#pragma once

namespace tileconv {

inline int uniform(int value) { return value; }
template <int kCount>
inline void increase_registers() {}
template <int kCount>
inline void decrease_registers() {}

// Stops at what would be a fault, or an error of the driver, on a GPU.
inline void insist(bool condition) {
  if (!condition) __builtin_trap();
}

struct TmaCopy {
  HostMap map;
  int to, mbarrier, at[5], shift[5];

  int bytes() const { return map.rows * kBoxPitch; }
  bool has_windows() const { return map.windows[0].step != 0; }
  int window_end(u32 axis) const { return map.extents[axis] + map.windows[axis - 1].upper; }

  void check() const {
    insist(to % kSwizzlePeriod == 0 && at[0] * map.element_bytes % kChunkBytes == 0);
    insist(reinterpret_cast<u64>(map.address) % kChunkBytes == 0);
    insist(map.rows <= (has_windows() ? 1024 : 256));
    for (u32 axis = 1; axis < map.rank; ++axis) {
      insist(map.strides[axis - 1] % kChunkBytes == 0 && map.extents[axis] > 0);
      if (!has_windows() || axis + 1 == map.rank) continue;
      // An im2col map has 16 bits for each corner and for the offset, shared among its axes.
      const int half = 1 << (16 / (map.rank - 2) - 1);
      const HostWindow& window = map.windows[axis - 1];
      insist(-half <= least(window.lower, window.upper) && window.lower < half);
      insist(window.upper < half && window.step <= 8);
      insist(0 <= shift[axis] && shift[axis] < 2 * half);
      insist(window.lower <= at[axis] && at[axis] < window_end(axis));
    }
  }

  void next_row() {
    u32 axis = 1;
    for (; has_windows() && axis + 1 < map.rank; ++axis) {
      at[axis] += map.windows[axis - 1].step;
      if (at[axis] < window_end(axis)) return;
      at[axis] = map.windows[axis - 1].lower;
    }
    ++at[axis];
  }

  template <class T>
  void land_row(int row, const u8* from) const {
    for (int column = 0; column < kBoxColumns<T>; ++column) {
      const bool exists = from != nullptr && u32(at[0] + column) < map.extents[0];
      T value = exists ? reinterpret_cast<const T*>(from)[at[0] + column] : 0;
      if constexpr (kSame<T, f32>) {
        if (value == value) value = bit_cast<f32>((bit_cast<u32>(value) + 0x1000) & 0xffffe000);
      }
      lds_at<T>(box_swizzled(to + row * kBoxPitch + column * sizeof(T))) = value;
    }
  }

  void land() {
    for (u32 row = 0; row < map.rows; ++row, next_row()) {
      bool inside = true;
      u64 offset = 0;
      for (u32 axis = 1; axis < map.rank; ++axis) {
        inside &= u32(at[axis] + shift[axis]) < map.extents[axis];
        offset += (at[axis] + shift[axis]) * map.strides[axis - 1];
      }
      const u8* const from = inside ? static_cast<const u8*>(map.address) + offset : nullptr;
      map.element_bytes == 2 ? land_row<u16>(row, from) : land_row<f32>(row, from);
    }
  }
};

struct HostMbarrier {
  u8 arrivals, missing, parity;
  int bytes;

  void advance() {
    if (missing != 0 || bytes != 0) return;
    missing = arrivals;
    parity ^= 1;
  }
};

struct WgmmaProduct {
  void (*run)(const WgmmaProduct& product, int wave, f32* acc);
  // The accumulators of each lane of the wave.
  WgmmaAccumulator* acc[kWaveSize];
  BoxMatrix a, b;
  int count, group;
};

// The TMA copies and wgmma products that a block has in flight. A block's lanes share a thread.
struct HopperState {
  static constexpr int kMostCopies = 256, kMostProducts = 128, kMostWaves = 16;
  struct Wave {
    WgmmaProduct products[kMostProducts];
    int started[kWaveSize], groups[kWaveSize], finished;
    // Whether a lane has read a box with an ordinary load since its last proxy fence.
    bool unfenced[kWaveSize];
  };
  TmaCopy copies[kMostCopies];
  int copy_count;
  Wave waves[kMostWaves];
};
static thread_local HopperState hopper;

inline void mbarrier_init(int mbarrier, int arrivals) {
  lds_at<HostMbarrier>(mbarrier) = {u8(arrivals), u8(arrivals), 0, 0};
}

inline void publish_mbarriers() {
  if (thread_index() == 0) __builtin_memset(&hopper, 0, sizeof(hopper));
  barrier();
}

inline void mbarrier_arrive_expect_tx(int mbarrier, int bytes) {
  HostMbarrier& state = lds_at<HostMbarrier>(mbarrier);
  insist(state.missing-- > 0);
  state.bytes += bytes;
  state.advance();
}

inline void mbarrier_arrive(int mbarrier) {
  insist(!hopper.waves[wave_index()].unfenced[lane_index()]);
  mbarrier_arrive_expect_tx(mbarrier, 0);
}

inline int box_read(int offset) {
  hopper.waves[wave_index()].unfenced[lane_index()] = true;
  return offset;
}

inline void fence_proxy_async() {
  hopper.waves[wave_index()].unfenced[lane_index()] = false;
  sync_wave();
}

inline void mbarrier_wait(int mbarrier, int parity) {
  HostMbarrier& state = lds_at<HostMbarrier>(mbarrier);
  while (state.parity == parity) {
    for (int i = hopper.copy_count - 1; i >= 0; --i) {
      TmaCopy& copy = hopper.copies[i];
      if (copy.mbarrier != mbarrier) continue;
      copy.land();
      state.bytes -= copy.bytes();
      state.advance();
      copy = hopper.copies[--hopper.copy_count];
    }
    if (state.parity != parity) return;
    suspend(&HostLane::pause);
  }
}

inline void prefetch_tensor_map(const TensorMap&) {}

inline void start_copy(TmaCopy copy, const TensorMap& map, u32 rank, bool has_windows) {
  __builtin_memcpy(&copy.map, &map, sizeof(copy.map));
  insist(copy.map.rank == rank && copy.has_windows() == has_windows);
  insist(hopper.copy_count < hopper.kMostCopies);
  copy.check();
  hopper.copies[hopper.copy_count++] = copy;
  __builtin_memset(lds_base() + copy.to, 0xff, copy.bytes());
}

inline void tma_load_box(int to, const TensorMap& map, int mbarrier, const int (&at)[4]) {
  start_copy({{}, to, mbarrier, {at[0], at[1], at[2], at[3]}}, map, 4, false);
}

inline void tma_load_im2col(int to, const TensorMap& map, int mbarrier, int axes,
                            const PixelRun& run) {
  TmaCopy copy{{}, to, mbarrier, {run.channel}};
  for (int a = 0; a < axes; ++a) {
    copy.at[1 + a] = run.pixel[a];
    copy.shift[1 + a] = run.shift[a];
  }
  copy.at[1 + axes] = run.outer;
  start_copy(copy, map, axes + 2, true);
}

template <class T, bool kTransposed>
inline f32 box_element(BoxMatrix matrix, int row, int k) {
  const int start = matrix.offset(), next_box = matrix.next_box();
  static_assert(!kTransposed || sizeof(T) == 2, "only 16-bit elements can be transposed");
  const int offset =
      kTransposed ? row / kBoxColumns<T> * next_box + k * kBoxPitch + row % kBoxColumns<T> * 2
                  : row * kBoxPitch + k * sizeof(T);
  return to_float(lds_at<T>(box_swizzled(start + offset)));
}

// Computes a wave's 16 rows of a product, with the row as the fastest index.
template <class T, bool kTransposeA, bool kTransposeB>
inline void multiply_rows(const WgmmaProduct& product, int wave, f32* acc) {
  constexpr int kRows = Mma16x8x16::kM;
  for (int k = 0; k < kGroupDepth<T>; ++k) {
    f32 left[kRows];
    for (int m = 0; m < kRows; ++m) {
      left[m] = box_element<T, kTransposeA>(product.a, wave * kRows + m, k);
    }
    for (int n = 0; n < 8 * product.count; ++n) {
      const f32 right = box_element<T, kTransposeB>(product.b, n, k);
      for (int m = 0; m < kRows; ++m) acc[n * kRows + m] += left[m] * right;
    }
  }
}

inline void wgmma_fence() {}
inline void wgmma_fence_operand(WgmmaAccumulator&) {}

template <class T, bool kTransposeA, bool kTransposeB, int kCount>
inline void wgmma(WgmmaAccumulator (&d)[kCount], BoxMatrix a, BoxMatrix b) {
  HopperState::Wave& wave = hopper.waves[wave_index()];
  const int lane = lane_index(), index = wave.started[lane]++;
  insist(index - wave.finished < hopper.kMostProducts);
  WgmmaProduct& product = wave.products[index % hopper.kMostProducts];
  product.run = multiply_rows<T, kTransposeA, kTransposeB>;
  product.acc[lane] = d;
  product.a = a;
  product.b = b;
  product.count = kCount;
  product.group = wave.groups[lane];
}

inline void wgmma_commit() { ++hopper.waves[wave_index()].groups[lane_index()]; }

template <int kGroups>
inline void wgmma_wait() {
  const auto finish = [](void* const* lanes) {
    const int index = *static_cast<int*>(lanes[0]);
    HopperState::Wave& wave = hopper.waves[index];
    for (; wave.finished < wave.started[0]; ++wave.finished) {
      const WgmmaProduct& product = wave.products[wave.finished % hopper.kMostProducts];
      if (product.group >= wave.groups[0] - kGroups) break;
      f32 acc[256][Mma16x8x16::kM] = {};
      product.run(product, index % kGroupWaves, acc[0]);
      for (int lane = 0; lane < kWaveSize; ++lane) {
        for (int e = 0; e < product.count * Mma16x8x16::kD; ++e) {
          const Place place = Mma16x8x16::d(lane, e % 4);
          product.acc[lane][e / 4].values[e % 4] += acc[e / 4 * 8 + place.column][place.row];
        }
      }
    }
  };
  int wave = wave_index();
  collective(finish, &wave);
}

inline void red_add(void* to, const Pack<f32, 4>& values) {
  const auto flushed = [](f32 value) { return __builtin_fabsf(value) < 0x1p-126f ? 0 : value; };
  f32* const sums = static_cast<f32*>(to);
  for (int i = 0; i < 4; ++i) sums[i] = flushed(flushed(sums[i]) + flushed(values.get(i)));
}

}  // namespace tileconv
