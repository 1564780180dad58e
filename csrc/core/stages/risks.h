// Estimates the squared error of leaving each pair of a query block and a key block to the tail.
//
// It is the block's squared share of the softmax, summed over a sample of the queries, times how
// far queries, and keys with their values, stray from their means. An item takes one query block
// in each band of its rows.
#pragma once

#include "core/stages/query_statistics.h"
#include "core/stages/risk_table.h"
#include "core/stages/sinks.h"
#include "core/stages/tail.h"

namespace rdna35 {

struct RisksJob {
  RisksJob(const Call& call, const Summary& summary, const TailBias& bias,
           const QuerySpreads& query_spreads, const Table<float>& key_spreads,
           const RiskTable& risks, const Sinks& sinks = {})
      : heads(call.heads),
        queries(call.queries),
        log2_scale(call.scale.log2),
        aligned_blocks(call.aligned_blocks),
        groups(ceil_div(queries.layout.sparse_blocks, kBands)),
        summary(summary),
        bias(bias),
        query_spreads(query_spreads),
        key_spreads(key_spreads),
        risks(risks),
        sinks(sinks) {}
  int64_t items() const { return int64_t{heads.queries} * groups; }

  Heads heads;
  Blocks queries;
  float log2_scale;
  int aligned_blocks, groups;
  Summary summary;
  TailBias bias;
  QuerySpreads query_spreads;
  Table<float> key_spreads;
  RiskTable risks;
  Sinks sinks;
};

template <class E>
struct Risks {
  using Engine = E;
  using Job = RisksJob;
  using Real = typename E::Real;
  using Tiles = typename E::template Stream<TileRuns>;
  union Shared {
    typename Tiles::Shared ring;
    typename SinkScores<E>::Shared sink;
    alignas(kAlignment) uint32_t counts[RiskHistogram::kBins];
  };

  RDNA35_INLINE static void run(const Job& job, int index, Shared& shared) {
    const int head = index / job.groups;
    const Item item{job, head, job.heads.key_head_of(head), index % job.groups * kBands,
                    job.sinks.template block<E>(head)};
    if (item.sink == Sinks::kNone) {
      Tiles tiles(shared.ring, item.source());
      item.template rank<false>(0, tiles, {});
    } else {
      // The few rows that escape a sink hold the error, so no row may be skipped.
      SinkScores<E> scores(job.sinks.keys, item.key_head, item.sink, job.log2_scale, shared.sink);
      for (int pass = 0; pass < kPasses; ++pass) {
        scores.push(job.queries.rows(head),
                    E::tokens([&](int row) { return item.token(pass, row); }));
      }
      E::await_gathers();  // before the stream takes over their memory
      Tiles tiles(shared.ring, item.source());
      for (int pass = 0; pass < kPasses; ++pass)
        item.template rank<true>(pass, tiles, scores.pop());
    }
    const int blocks = smaller(job.risks.ranks.rows - item.first, kBands);
    count(job.risks.ranks(head, item.first), blocks * job.risks.ranks.columns, shared.counts,
          job.risks.histogram_of(head));
  }

 private:
  // A token is more like itself than means can tell, so a block's own keys are riskier.
  static constexpr float kOwnBlock = 16;
  static constexpr int kPasses = SinkScores<E>::kPasses;
  static constexpr int kInFlight = 8;  // loads

  struct Item {
    const Job& job;
    int head, key_head, first, sink;

    RDNA35_INLINE int block_of(int band) const {
      return smaller(first + band, job.risks.ranks.rows - 1);
    }
    RDNA35_INLINE TileRuns source() const {
      const TileRun mean_keys = job.summary.all_mean_keys(key_head);
      return {mean_keys, mean_keys};
    }

    // Every fourth token of a box, staggered so that no row, column or frame is favoured.
    RDNA35_INLINE int token(int pass, int row) const {
      const int block = first + row / kBandRows, sample = row % kBandRows;
      if (block >= job.risks.ranks.rows) return kNoToken;
      return job.queries.token(head, block, 4 * sample + (sample + sample / 4 + pass) % 4);
    }

    RDNA35_INLINE Columns<E> load_bias(int tile) const {
      return columns<E>([&](int band, int column) {
        return job.bias.of(head, key_head, block_of(band))[tile * kTileRows + column];
      });
    }

    // Goes through the mean keys twice: for the softmax's denominator, and for the shares.
    template <bool HasSink>
    RDNA35_INLINE void rank(int pass, Tiles& tiles, typename SinkScores<E>::Rows sink_score) const {
      const int mean_tiles = job.summary.mean_tiles;
      auto upcoming = load_bias(0);
      const auto query_spread = columns<E>(
          [&](int band, int) { return job.query_spreads.of(head, block_of(band), E::kWaves); });
      const auto tokens = E::tokens([&](int row) { return token(pass, row); });
      const auto queries = E::load_queries(tiles.spare(), job.queries.rows(head), tokens);
      if (pass > 0) tiles.restart(source());
      const auto refill = [&] { tiles.refill(); };
      const auto tail_scores = [&](int tile, bool without_sink) {
        const Extent extent{.keys = job.summary.blocks - tile * kTileRows};
        auto bias = upcoming;
        for_columns<E>([&](int slot, int, int column) {
          if (column >= extent.keys || (without_sink && column == sink - tile * kTileRows))
            bias.owned[slot] = -kInfinity;
        });
        upcoming = load_bias(tile + 1 < mean_tiles ? tile + 1 : 0);
        auto scores = E::scores(queries, tiles.next(), refill, extent);
        E::add_to_columns(scores, bias.owned);
        return scores;
      };

      Mass<E> mass(job.log2_scale);
      Real total[E::kRows];
      if (HasSink) mass.start_with(sink_score.of);
      for (int tile = 0; tile < mean_tiles; ++tile) {
        auto scores = tail_scores(tile, HasSink);
        mass.add(scores);
      }
      for_rows<E>([&](int r) {
        const Real score = mass.total_score(r, Real{});
        total[r] = E::has_token(tokens, r) ? score : E::splat(kInfinity);
      });

      for (int tile = 0; tile < mean_tiles; ++tile) {
        const auto key_spread = columns<E>([&](int, int column) {
          const int last = job.risks.ranks.columns - 1;
          return job.key_spreads(key_head)[smaller(tile * kTileRows + column, last)];
        });
        auto shares = tail_scores(tile, false);
        if (HasSink && sink / kTileRows == tile) {
          for_elements<E, kTileRows>([&](int r, int e) {
            if (column_of<E>(e) == sink % kTileRows) shares.at(r, e) = sink_score.of[r];
          });
        }
        for_elements<E, kTileRows>([&](int r, int e) {
          shares.at(r, e) = E::exp2((shares.at(r, e) - total[r]) * (2 * job.log2_scale));
        });
        Columns<E> sums;
        E::sum_columns(shares, sums.owned);
        for_columns<E>([&](int slot, int band, int column) {
          store(pass, first + band, tile * kTileRows + column, sums.owned[slot],
                query_spread.owned[slot], key_spread.owned[slot]);
        });
      }
    }

    // A pair keeps its highest risk of all passes.
    RDNA35_INLINE void store(int pass, int block, int key_block, float squared_shares,
                             float query_spread, float key_spread) const {
      if (block >= job.risks.ranks.rows || key_block >= job.risks.ranks.columns) return;
      const float risk = squared_shares * query_spread * key_spread;
      const bool own = key_block == block && block < job.aligned_blocks;
      const int rank = rank_of(query_spread + key_spread == kInfinity ? kInfinity
                               : own                                  ? risk * kOwnBlock
                                                                      : risk);
      uint16_t& stored = job.risks.ranks(head, block)[key_block];
      if (pass == 0 || rank > stored) stored = rank;
    }
  };

  // A NaN goes last, or its head would take the whole budget.
  RDNA35_INLINE static int rank_of(float risk) { return risk > 0 ? E::float_bits(risk) >> 15 : 0; }

  // Integer sums come out the same in any order.
  RDNA35_INLINE static void count(const uint16_t* risks, int size, uint32_t* counts,
                                  RiskHistogram& histogram) {
    E::sync();
    RDNA35_UNROLL
    for (int bin = 0; bin < histogram.kBins; bin += E::kThreads) counts[bin + E::thread()] = 0;
    E::sync();
    for (int first = E::thread(); first < size; first += kInFlight * E::kThreads) {
      int bins[kInFlight];
      RDNA35_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        bins[i] = risks[smaller(first + i * E::kThreads, size - 1)] / kRanksInBin;
      }
      RDNA35_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i * E::kThreads < size) E::atomic_add(counts + bins[i], 1);
      }
    }
    E::sync();
    // Few bins are in use, and they are neighbours, so most waves find nothing.
    constexpr int kEach = RiskHistogram::kRun / 2;
    for (int first = E::thread() * kEach; first < histogram.kBins; first += E::kThreads * kEach) {
      uint32_t sum = 0;
      RDNA35_UNROLL
      for (int i = 0; i < kEach; ++i) sum += counts[first + i];
      if (sum == 0) continue;
      E::atomic_add(histogram.runs + first / histogram.kRun, sum);
      RDNA35_UNROLL
      for (int i = 0; i < kEach; ++i) E::atomic_add(histogram.bins + first + i, counts[first + i]);
    }
  }
};

}  // namespace rdna35
