// Chooses the key blocks that a head takes in 8 bits: all the usual ones, if their damage is small
// beside the tolerance, or else none. A wave takes one head.
#pragma once

#include "core/stages/query_statistics.h"
#include "core/stages/rounded_keys.h"

namespace rdna35 {

struct PrecisionJob {
  Heads heads;
  int width;
  float allowance;  // for the relative error
  Table<uint64_t> present;
  QuerySpreads query_spreads;
  Table<Steps> steps;
  Table<float> damage;
  Table<uint64_t> roundable;  // [query head][word]

  int64_t items() const { return roundable.rows ? ceil_div(heads.queries, kMaxWaves) : 0; }
};

template <class E>
struct Precision {
  using Engine = E;
  using Job = PrecisionJob;
  struct Shared {};

  RDNA35_INLINE static void run(const Job& job, int item, Shared&) {
    for_waves<E>(item, job.heads.queries, [&](int head) {
      const Head blocks(job, head);
      const bool rounds = E::kMultipliesBytes && blocks.is_fit();
      for (int word = 0; word < job.roundable.rows; ++word) {
        const uint64_t bits = E::mask_of([&](int i) {
          return rounds && word * 64 + i < job.steps.rows && blocks.is_usual(word * 64 + i);
        });
        if (E::lane() == 0) *job.roundable(head, word) = bits;
      }
    });
  }

 private:
  static constexpr float kTimesTheMean = 3;

  class Head {
   public:
    RDNA35_INLINE Head(const Job& job, int head)
        : job_(job), head_(head), key_head_(job.heads.key_head_of(head)) {
      if (!E::kMultipliesBytes) return;
      for (int block = E::lane(); block < job.steps.rows; block += E::kLanes) {
        key_limit_ += job.steps(key_head_, block)->keys;
        value_limit_ += value_step(block);
      }
      key_limit_ = kTimesTheMean * E::wave_sum(key_limit_) / job.steps.rows;
      value_limit_ = kTimesTheMean * E::wave_sum(value_limit_) / job.steps.rows;
      value_limit_ = fminf(value_limit_, kLargestValueStep);
    }

    // It is full, and no outlying token has set its steps.
    RDNA35_INLINE bool is_usual(int block) const {
      const bool full = ~*job_.present(key_head_, block) == 0;
      const float keys = job_.steps(key_head_, block)->keys, values = value_step(block);
      return full && keys <= key_limit_ && values <= value_limit_ && values > kLeastValueStep;
    }

    // The probes cannot speak for outlying queries, whose spread is infinite. A NaN fails too.
    RDNA35_INLINE bool is_fit() const {
      float damage = 0;
      for (int block = E::lane(); block < job_.steps.rows; block += E::kLanes) {
        const float part = *job_.damage(head_, block);
        damage += is_usual(block) ? part : 0 * part;
      }
      for (int block = E::lane(); block < job_.query_spreads.parts.rows; block += E::kLanes) {
        damage += 0 * job_.query_spreads.of(head_, block, E::kWaves);
      }
      return E::wave_sum(damage) <= job_.allowance * job_.allowance;
    }

   private:
    RDNA35_INLINE float value_step(int block) const {
      const Steps& steps = *job_.steps(key_head_, block);
      return steps.values[0] + steps.values[job_.width > kSlice];
    }

    const Job& job_;
    int head_, key_head_;
    float key_limit_ = 0, value_limit_ = 0;
  };
};

}  // namespace rdna35
