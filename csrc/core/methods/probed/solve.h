// Solves the fit's normal equations. An item is one slice of one head's channels.
#pragma once

#include "core/methods/probed/features.h"
#include "core/methods/probed/residuals.h"

namespace rdna35 {

struct SolveJob {
  Fit fit;
  Table<Bits16> features;
  ProbeResiduals residuals;

  int64_t items() const { return int64_t{fit.heads} * fit.slices; }
};

template <class E>
struct Solve {
  using Engine = E;
  using Job = SolveJob;
  using Square = Fragment<E, kLandmarks>;
  using Tiles = typename E::template Stream<TileRuns>;
  static constexpr int kColumns = kLandmarks + kSlice;
  struct alignas(kAlignment) Pivot {
    float row[kColumns], column[kLandmarks];
  };
  struct Shared {
    union {
      typename Tiles::Shared ring;
      float columns[kQueryRows][kLandmarks + 1];
    };
    Pivot pivots[2];
    float factors[kFitProbes];
  };

  RDNA35_INLINE static void run(const Job& job, int item, Shared& shared) {
    const int head = item / job.fit.slices, slice = item % job.fit.slices;
    if (job.fit.dense.has(head)) return;
    Tiles tiles(shared.ring, {{job.features(head), job.features.rows, kSliceSize}});
    find_factors(job, head, slice, shared);

    Square gram{}, targets{};
    for (int first = 0; first < job.fit.probes(); first += kTileRows) {
      const float* const from =
          job.residuals.values(head, slice) + (first + E::first_column()) * kSlice;
      const auto residuals = E::weights([&](int r, int e) {
        const auto of_channel = [&](int row) { return (from + row)[E::column_offset(e) * kSlice]; };
        return E::row_values(r, of_channel) * shared.factors[first + column_of<E>(e)];
      });
      const Bits16* const tile = tiles.next();
      Square features = E::transposed_values(tile);
      // The landmarks' own features give the length of the coefficients in the inputs' space.
      const float ridge = first == 0 ? kRidge : 0;
      for_elements<E, kLandmarks>(
          [&](int r, int e) { gram.at(r, e) += ridge * features.at(r, e); });
      E::add_weighted(gram, E::weights([&](int r, int e) { return features.at(r, e); }), tile);
      E::add_weighted(targets, residuals, tile, [&] { tiles.refill(); });
    }

    Patch patches[kOwned];
    deal(gram, 0, patches, shared);
    deal(targets, kLandmarks, patches, shared);
    eliminate(patches, shared);
    for_owned(patches, [&](int row, int column, Patch& solution) {
      if (column < kLandmarks) return;
      Bits16* const tile = job.fit.coefficients(head, slice);
      for_patch([&](int i, int j) {
        constexpr float kLimit = 1e4;  // within fp16, whatever the equations were like
        (tile + E::value_index(row + i, column - kLandmarks))[E::value_index(0, j)] =
            E::narrow(fminf(fmaxf(solution[i][j], -kLimit), kLimit));
      });
    });
  }

 private:
  static constexpr float kRidge = 0.25f;
  // Keeps the matrix definite, though the features are rounded to 16 bits.
  static constexpr float kJitter = 0.02f;

  // The system has a row for each equation. Its columns are the unknowns, and then a right-hand
  // side for each channel. It is dealt to the threads in squares.
  static constexpr int kSide = 8, kAcross = kColumns / kSide;
  static constexpr int kOwned = kLandmarks / kSide * kAcross / E::kThreads;
  using Patch = float[kSide][kSide];

  // Calls visit(first row, first column, patch).
  template <class Visit>
  RDNA35_INLINE static void for_owned(Patch (&patches)[kOwned], Visit visit) {
    RDNA35_UNROLL
    for (int i = 0; i < kOwned; ++i) {
      const unsigned index = i * E::kThreads + E::thread();
      visit(index / kAcross * kSide, index % kAcross * kSide, patches[i]);
    }
  }

  template <class Visit>
  RDNA35_INLINE static void for_patch(Visit visit) {
    RDNA35_UNROLL
    for (int i = 0; i < kSide; ++i) {
      RDNA35_UNROLL
      for (int j = 0; j < kSide; ++j) visit(i, j);
    }
  }

  // What puts each probe's residual in the slice's unit, and within kLargestResidual.
  RDNA35_INLINE static void find_factors(const Job& job, int head, int slice, Shared& shared) {
    const ProbeResiduals::Squares* const squares = job.residuals.squares(head, slice);
    float sum = 0;
    int count = 0;
    for_probes<E>(job.fit.probes(), [&](int probe) {
      sum += sqrtf(squares[probe].residual);
      count += *job.fit.probe_tokens(head, probe) != kNoToken;
    });
    const float unit = E::wave_sum(sum) / larger(E::wave_sum(count), 1);
    if (E::thread() == 0) *job.fit.units(head, slice) = unit;
    for (int probe = E::thread(); probe < job.fit.probes(); probe += E::kThreads) {
      const float length = fmaxf(sqrtf(squares[probe].residual) / kLargestResidual, unit);
      shared.factors[probe] = length > 0 ? 1 / length : 0;
    }
    E::sync();
  }

  // The rows of `from` become the system's columns, from `first` on.
  RDNA35_INLINE static void deal(Square& from, int first, Patch (&patches)[kOwned],
                                 Shared& shared) {
    E::sync();
    store_floats<E, kLandmarks>(from, shared.columns[0], kLandmarks + 1);
    E::sync();
    for_owned(patches, [&](int row, int column, Patch& patch) {
      if (column < first) return;
      column %= kQueryRows;
      for_patch([&](int i, int j) {
        patch[i][j] = shared.columns[column + j][row + i];
        if (first > 0) return;
        const float jitter = row == column && i == j ? kJitter : 0;
        patch[i][j] = (patch[i][j] + shared.columns[row + i][column + j]) / 2 + jitter;
      });
    });
  }

  // Gauss-Jordan. A patch's steps are unrolled, so that no register is indexed by a variable.
  RDNA35_INLINE static void eliminate(Patch (&patches)[kOwned], Shared& shared) {
    for (int first = 0; first < kLandmarks; first += kSide) {
      RDNA35_UNROLL
      for (int step = 0; step < kSide; ++step) {
        Pivot& pivot = shared.pivots[step % 2];
        for_owned(patches, [&](int row, int column, Patch& patch) {
          for_patch([&](int i, int j) {
            if (i == step && row == first) pivot.row[column + j] = patch[i][j];
          });
          for_patch([&](int i, int j) {
            if (j == step && column == first) pivot.column[row + i] = patch[i][j];
          });
        });
        E::sync();
        const float inverse = 1 / pivot.row[first + step];
        for_owned(patches, [&](int row, int column, Patch& patch) {
          for_patch([&](int i, int j) {
            const float multiple = pivot.row[column + j] * inverse;
            patch[i][j] = i == step && row == first
                              ? multiple
                              : patch[i][j] - multiple * pivot.column[row + i];
          });
        });
      }
    }
  }
};

}  // namespace rdna35
