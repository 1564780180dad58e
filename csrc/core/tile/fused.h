// Kernels that do not depend on each other can share a launch. Their items run in the order given.
#pragma once

#include "core/portable.h"

namespace rdna35 {

template <class First, class... Rest>
struct FusedJob {
  FusedJob(const First& first, const Rest&... rest)
      : first(first), first_items(first.items()), rest(rest...) {}
  int64_t items() const { return first.items() + rest.items(); }

  First first;
  int first_items;
  FusedJob<Rest...> rest;
};

template <class Last>
struct FusedJob<Last> : Last {
  explicit FusedJob(const Last& last) : Last(last) {}
};

template <class First, class... Rest>
struct Fused {
  using Engine = typename First::Engine;
  using Job = FusedJob<typename First::Job, typename Rest::Job...>;
  union Shared {
    typename First::Shared first;
    typename Fused<Rest...>::Shared rest;
  };

  RDNA35_INLINE static void run(const Job& job, int item, Shared& shared) {
    if (item < job.first_items) return First::run(job.first, item, shared.first);
    Fused<Rest...>::run(job.rest, item - job.first_items, shared.rest);
  }
};

template <class Last>
struct Fused<Last> : Last {};

// Two kernels whose items go in turns, a group of each at a time, so that they share what is in
// the cache. An engine that does not kMixesKernels runs them one after the other. The longer items
// should lead.
template <class First, class Second>
struct InterleavedJob {
  InterleavedJob(const First& first, const Second& second, int64_t groups,
                 bool second_leads = false)
      : first(first),
        second(second),
        first_each(first.items() / groups),
        second_each(second.items() / groups),
        groups(groups),
        second_leads(second_leads) {}
  int64_t items() const { return first.items() + second.items(); }

  First first;
  Second second;
  int first_each, second_each, groups;
  bool second_leads;
};

template <class First, class Second>
struct Interleaved {
  using Engine = typename First::Engine;
  using Job = InterleavedJob<typename First::Job, typename Second::Job>;
  using Shared = typename Fused<First, Second>::Shared;

  RDNA35_INLINE static void run(const Job& job, int item, Shared& shared) {
    const int together = Engine::kMixesKernels ? 1 : job.groups;
    const int first_each = job.first_each * together, second_each = job.second_each * together;
    const int group = item / unsigned(first_each + second_each);
    int index = item - group * (first_each + second_each);
    if (job.second_leads) index = index < second_each ? index + first_each : index - second_each;
    if (index < first_each) return First::run(job.first, group * first_each + index, shared.first);
    Second::run(job.second, group * second_each + index - first_each, shared.rest);
  }
};

}  // namespace rdna35
