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
  struct Shared {
    union {
      typename Tiles::Shared ring;
      float rows[kQueryRows][kLandmarks + 1];
    };
    alignas(kAlignment) float pivots[2][kLandmarks];
    float factors[kFitProbes];
  };

  RDNA35_INLINE static void run(const Job& job, int item, Shared& shared) {
    const int head = item / job.fit.slices, slice = item % job.fit.slices;
    if (job.fit.dense.has(head)) return;
    Tiles tiles(shared.ring, {{job.features(head), kFeatureTiles, kSliceSize}});
    find_factors(job, head, slice, shared);

    Square gram{}, targets{};
    for (int first = 0; first < kFitProbes; first += kTileRows) {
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

    Vector vectors[kOwned];
    take_rows(gram, 0, vectors, shared);
    take_rows(targets, kLandmarks, vectors, shared);
    eliminate(vectors, shared);
    for_owned(vectors, [&](int index, Vector& solution) {
      if (index < kLandmarks) return;
      Bits16* const tile = job.fit.coefficients(head, slice);
      RDNA35_UNROLL
      for (int i = 0; i < kLandmarks; ++i) {
        constexpr float kLimit = 1e4;  // within fp16, whatever the equations were like
        tile[E::value_index(i, index - kLandmarks)] =
            E::narrow(fminf(fmaxf(solution[i], -kLimit), kLimit));
      }
    });
  }

 private:
  static constexpr float kRidge = 0.25f;
  // Keeps the matrix definite, though the features are rounded to 16 bits.
  static constexpr float kJitter = 0.02f;

  // The system's columns, and then a right-hand side for each channel, are dealt to the threads.
  using Vector = float[kLandmarks];
  static constexpr int kOwned = (kLandmarks + kSlice) / E::kThreads;

  template <class Visit>
  RDNA35_INLINE static void for_owned(Vector (&vectors)[kOwned], Visit visit) {
    RDNA35_UNROLL
    for (int i = 0; i < kOwned; ++i) visit(i * E::kThreads + E::thread(), vectors[i]);
  }

  // What puts each probe's residual in the slice's unit, and within kLargestResidual.
  RDNA35_INLINE static void find_factors(const Job& job, int head, int slice, Shared& shared) {
    const ProbeResiduals::Squares* const squares = job.residuals.squares(head, slice);
    float sum = 0;
    int count = 0;
    RDNA35_UNROLL
    for (int first = 0; first < kFitProbes; first += E::kLanes) {
      sum += sqrtf(squares[first + E::lane()].residual);
      count += *job.fit.probe_tokens(head, first + E::lane()) != kNoToken;
    }
    const float unit = E::wave_sum(sum) / larger(E::wave_sum(count), 1);
    if (E::thread() == 0) *job.fit.units(head, slice) = unit;
    for (int probe = E::thread(); probe < kFitProbes; probe += E::kThreads) {
      const float length = fmaxf(sqrtf(squares[probe].residual) / kLargestResidual, unit);
      shared.factors[probe] = length > 0 ? 1 / length : 0;
    }
    E::sync();
  }

  RDNA35_INLINE static void take_rows(Square& from, int first, Vector (&vectors)[kOwned],
                                      Shared& shared) {
    E::sync();
    store_floats<E, kLandmarks>(from, shared.rows[0], kLandmarks + 1);
    E::sync();
    for_owned(vectors, [&](int index, Vector& vector) {
      const bool mine = index >= first;
      RDNA35_UNROLL
      for (int i = 0; i < kLandmarks; ++i) {
        float value = shared.rows[index % kQueryRows][i];
        if (first == 0) {
          value = (value + shared.rows[i][index % kQueryRows]) / 2 + (i == index ? kJitter : 0);
        }
        vector[i] = mine ? value : vector[i];
      }
    });
  }

  // Gauss-Jordan, as sweeps. Those keep the matrix symmetric, so the pivot's column is the element
  // that each column has in the pivot's equation. The equations rotate by one at each step, so that
  // this is always the first and no register is indexed by a variable.
  RDNA35_INLINE static void eliminate(Vector (&vectors)[kOwned], Shared& shared) {
    for (int step = 0; step < kLandmarks; ++step) {
      Vector& pivot = shared.pivots[step % 2];
      for_owned(vectors, [&](int index, Vector& vector) {
        if (index < kLandmarks) pivot[unsigned(index - step) % kLandmarks] = vector[0];
        if (index != step) return;
        RDNA35_UNROLL
        for (int i = 0; i < kLandmarks; ++i) vector[i] = i == 0 ? -1 : 0;
      });
      E::sync();
      const float inverse = 1 / pivot[0];
      for_owned(vectors, [&](int, Vector& vector) {
        const float multiple = vector[0] * inverse;
        RDNA35_UNROLL
        for (int i = 1; i < kLandmarks; ++i) vector[i - 1] = vector[i] - multiple * pivot[i];
        vector[kLandmarks - 1] = multiple;
      });
    }
  }
};

}  // namespace rdna35
