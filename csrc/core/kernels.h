// What each launch of kernel_list.h runs, and which launch takes which job.
#pragma once

#include "core/kernel_list.h"
#include "core/methods/anchored/joining.h"
#include "core/methods/anchored/masses.h"
#include "core/methods/anchored/tilts.h"
#include "core/methods/grouped/grouping.h"
#include "core/methods/grouped/projection.h"
#include "core/methods/hyd/ranking.h"
#include "core/methods/probed/budgets.h"
#include "core/methods/probed/landmarks.h"
#include "core/methods/probed/outliers.h"
#include "core/methods/probed/packing.h"
#include "core/methods/probed/placing.h"
#include "core/methods/probed/precision.h"
#include "core/methods/probed/probes.h"
#include "core/methods/probed/refinement.h"
#include "core/methods/probed/reporting.h"
#include "core/methods/probed/routing.h"
#include "core/methods/probed/sampling.h"
#include "core/methods/probed/sighting_survey.h"
#include "core/methods/probed/solve.h"
#include "core/methods/probed/substitution.h"
#include "core/stages/arranging.h"
#include "core/stages/attention.h"
#include "core/stages/block_diagonal.h"
#include "core/stages/clearing.h"
#include "core/stages/copy.h"
#include "core/stages/first_order.h"
#include "core/stages/key_spreads.h"
#include "core/stages/key_statistics.h"
#include "core/stages/listing.h"
#include "core/stages/mask_routing.h"
#include "core/stages/ordering.h"
#include "core/stages/query_statistics.h"
#include "core/stages/risk_routing.h"
#include "core/stages/risks.h"
#include "core/tile/fused.h"

namespace rdna35 {

// Launches that run several kernels side by side.
template <class E>
struct Copies : Fused<Copy<E>, Copy<E>, Copy<E>> {};
template <class E>
struct Arrangements : Fused<Arranging<E>, Arranging<E>> {};
template <class E>
struct Statistics : Fused<KeyStatistics<E>, QueryStatistics<E>> {};
template <class E>
struct HydRouting : Fused<Ranking<E>, FirstOrder<E>> {
  static constexpr bool kWaitsForMemory = true;
};
template <class E>
struct AnchoredMasses : Fused<Masses<E>, KeySpreads<E>, Clearing<E>, Clearing<E>, Clearing<E>> {};
template <class E>
struct AnchoredRouting : Fused<RiskRouting<E>, FirstOrder<E>> {
  static constexpr bool kWaitsForMemory = true;
};
template <class E>
struct AnchoredTilts : Fused<Tilts<E>, Ordering<E>> {};
template <class E>
struct Probing : Fused<Interleaved<KeyStatistics<E, true>, Probes<E>>, QueryStatistics<E>,
                       Placing<E>, Clearing<E>, Clearing<E>> {};
template <class E>
struct TailSurvey
    : Fused<KeyOutliers<E>, QueryOutliers<E>, FirstOrder<E>, MeanSketches<E>, SightingSurvey<E>> {
  static constexpr bool kWaitsForMemory = true;
};
template <class E>
struct RiskSurvey : Fused<Risks<E>, LinearSketches<E>> {};
template <class E>
struct Choices : Fused<Budgets<E>, Precision<E>> {};
template <class E>
struct ProbedRouting : Fused<BlendedRouting<E>, Ordering<E>, Packing<E>> {
  static constexpr bool kWaitsForMemory = true;
};
template <class E>
struct FitInputs : Fused<Landmarks<E>, Residuals<E>> {
  static constexpr bool kWaitsForMemory = true;
};
template <class E>
struct Solving : Fused<Solve<E>, Substitution<E>> {};

using CopiesJob = FusedJob<CopyJob, CopyJob, CopyJob>;
using ArrangementsJob = FusedJob<ArrangingJob, ArrangingJob>;
using StatisticsJob = FusedJob<KeyStatisticsJob, QueryStatisticsJob>;
using HydRoutingJob = FusedJob<RankingJob, FirstOrderJob>;
using AnchoredMassesJob = FusedJob<MassesJob, KeySpreadsJob, ClearingJob, ClearingJob, ClearingJob>;
using AnchoredRoutingJob = FusedJob<RiskRoutingJob, FirstOrderJob>;
using AnchoredTiltsJob = FusedJob<TiltsJob, OrderingJob>;
using ProbingJob = FusedJob<InterleavedJob<KeyStatisticsJob, ProbesJob>, QueryStatisticsJob,
                            PlacingJob, ClearingJob, ClearingJob>;
using TailSurveyJob =
    FusedJob<KeyOutliersJob, QueryOutliersJob, FirstOrderJob, MeanSketchesJob, SightingSurveyJob>;
using RiskSurveyJob = FusedJob<RisksJob, LinearSketchesJob>;
using SolvingJob = FusedJob<SolveJob, SubstitutionJob>;
using ChoicesJob = FusedJob<BudgetsJob, PrecisionJob>;
using ProbedRoutingJob = FusedJob<BlendedRoutingJob, OrderingJob, PackingJob>;
using FitInputsJob = FusedJob<LandmarksJob, ResidualsJob>;

#define RDNA35_KERNEL_FOR(name) \
  inline Kernel kernel_for(const name##Job&) { return Kernel::k##name; }
RDNA35_PLAIN_KERNELS(RDNA35_KERNEL_FOR)
RDNA35_TILE_KERNELS(RDNA35_KERNEL_FOR)
#undef RDNA35_KERNEL_FOR

}  // namespace rdna35
