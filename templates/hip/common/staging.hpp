// Rows of fp32 accumulators in LDS, on their way from fragments to chunks of adjacent channels.
//
// A row is kept as two halves: columns 0-3, 8-11, ... and columns 4-7, 12-15, ... With kHalfPitch
// an odd number of chunks, neither the fragments' writes nor the chunks' reads have bank conflicts.
#pragma once

namespace tileconv {

template <int kHalfPitch>
struct Staging {
  int base;

  TC_DEVICE int address(u32 row, u32 column) const {
    return base + (2 * row + column / 4 % 2) * kHalfPitch + column / 8 * kChunkBytes +
           column % 4 * sizeof(f32);
  }

  // Writes two adjacent accumulators; `column` is even.
  TC_DEVICE void write(int row, int column, f32 first, f32 second) const {
    lds_at<Pack<f32, 2>>(address(row, column)) = {bit_cast<u32>(first), bit_cast<u32>(second)};
  }

  // Writes a fragment whose first element is (row, column); `column` is a multiple of Mma::kN.
  template <class Mma>
  TC_DEVICE void write(int row, int column, const Accumulator<Mma>& acc) const {
    const int corner = address(row, column);
    TC_UNROLL
    for (int e = 0; e < Mma::kD; e += Mma::kAccRun) {
      Pack<f32, Mma::kAccRun> run;
      TC_UNROLL
      for (int i = 0; i < Mma::kAccRun; ++i) run.put(i, acc.values[e + i]);
      const Place place = Mma::d(lane_index(), e);
      lds_at<decltype(run)>(Staging{corner}.address(place.row, place.column)) = run;
    }
  }

  // Reads kCount (1, 4 or 8) columns of a row. `column` is a multiple of kCount.
  template <int kCount>
  TC_DEVICE void read(int row, int column, f32* values) const {
    constexpr int kRun = least(kCount, 4);
    TC_UNROLL
    for (int first = 0; first < kCount; first += kRun) {
      const auto run = lds_at<Pack<f32, kRun>>(address(row, column) + first / 4 * kHalfPitch);
      TC_UNROLL
      for (int i = 0; i < kRun; ++i) values[first + i] = run.get(i);
    }
  }
};

// Rows of results that have been through the epilogue. They are rounded to T first, which halves
// their traffic through LDS. kPitch is an odd number of chunks.
template <class T, int kPitch>
struct RoundedStaging {
  int base;

  template <class Mma>
  TC_DEVICE void write(int row, int column, const Accumulator<Mma>& acc) const {
    constexpr int kRun = least(Mma::kAccRun, 2);
    TC_UNROLL
    for (int e = 0; e < Mma::kD; e += kRun) {
      const Place place = Mma::d(lane_index(), e);
      const int at = base + (row + place.row) * kPitch + (column + place.column) * sizeof(T);
      if constexpr (kSame<T, f32>) {
        static_assert(kRun == 1);
        lds_at<T>(at) = acc.values[e];
      } else {
        const Pack<T, 2> pair = {pack_pair<T>(acc.values[e], acc.values[e + kRun - 1])};
        pair.template write<kRun>(0, &lds_at<T>(at));
      }
    }
  }

  TC_DEVICE Chunk<T> read(int row, int chunk) const {
    return lds_at<Chunk<T>>(base + row * kPitch + chunk * kChunkBytes);
  }
};

}  // namespace tileconv
