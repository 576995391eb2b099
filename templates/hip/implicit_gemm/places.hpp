// Where a lane's fragments of one operand lie in LDS, worked out before the loop.
//
// An LDS layout repeats, so most addresses are a constant away from another. Each is kept in that
// form, so the compiler needs a few registers for all of them, and no arithmetic in the loop.
#pragma once

namespace tileconv::implicit_gemm {

// The LDS addresses of kAcross fragments along m or n by kDeep along k.
template <class Config, class Loader, int kAcross, int kDeep>
struct Places {
  using T = typename Config::T;
  using Mma = typename Config::Reading;
  static constexpr int kRun = least(Loader::kRun, Mma::kRun);

  LdsPointer at[kDeep][kAcross][Mma::kA / kRun];

  Places() = default;

  // `own` is the lane's first element, and `corner(i, d)` how much further on it lies in another
  // fragment. A place's row counts along m or n.
  template <class Corner>
  TC_DEVICE Places(Place own, Corner corner) {
    TC_UNROLL
    for (int index = 0; index < kDeep * kAcross * Mma::kA; index += kRun) {
      const int e = index % Mma::kA, i = index / Mma::kA % kAcross, d = index / Mma::kA / kAcross;
      const Place whole = {corner(i, d).row, corner(i, d).column + e};
      const Place rest = {whole.row % Loader::kPeriod.row, whole.column % Loader::kPeriod.column};
      const int first = Loader::address(own.row + rest.row, own.column + rest.column);
      at[d][i][e / kRun] = opaque(lds_pointer(first)) +
                           Loader::distance(whole.row - rest.row, whole.column - rest.column);
    }
  }

  TC_DEVICE FragmentA<Mma, T> read(int tile, int i, int d) const {
    return load_elements<T, Mma::kA, kRun>([&](int e) { return at[d][i][e / kRun] + tile; });
  }
};

// The LDS addresses of 4 x 4 register tiles in a PaddedTile. A chunk is a row or a column of one.
template <class Config, class Loader, int kAcross, int kDeep>
struct RegisterTilePlaces {
  using Mma = typename Config::Mma;
  static constexpr bool kTransposed = Loader::kRun == 1;

  int at[kDeep][kAcross];

  RegisterTilePlaces() = default;

  template <class Corner>
  TC_DEVICE RegisterTilePlaces(Place own, Corner corner) {
    const auto address = [](Place place) {
      return kTransposed ? Loader::Tile::address(place.column, place.row)
                         : Loader::Tile::address(place.row, place.column);
    };
    const int first = address(own);
    TC_UNROLL
    for (int index = 0; index < kDeep * kAcross; ++index) {
      const int i = index % kAcross, d = index / kAcross;
      at[d][i] = first + address(corner(i, d));
    }
  }

  TC_DEVICE FragmentA<Mma, f32> read(int tile, int i, int d) const {
    FragmentA<Mma, f32> fragment;
    TC_UNROLL
    for (int line = 0; line < Mma::kSide; ++line) {
      const Chunk<f32> chunk = lds_at<Chunk<f32>>(tile + at[d][i] + Loader::Tile::distance(line));
      TC_UNROLL
      for (int e = 0; e < Mma::kSide; ++e) {
        fragment.put(kTransposed ? e * Mma::kSide + line : line * Mma::kSide + e, chunk.get(e));
      }
    }
    return fragment;
  }
};

template <class Config, class Loader, int kAcross, int kDeep>
using PlacesOf = Choose<kHoldsRegisterTiles<typename Config::Mma>,
                        RegisterTilePlaces<Config, Loader, kAcross, kDeep>,
                        Places<Config, Loader, kAcross, kDeep>>;

}  // namespace tileconv::implicit_gemm
