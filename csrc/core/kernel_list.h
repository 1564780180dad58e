// Every kernel, by the name of its class template, and the tile widths that they are compiled for.
#pragma once

// Compiled once for each number type.
// clang-format off
#define RDNA35_PLAIN_KERNELS(X)                                                    \
  X(Copies) X(Arrangements) X(TokenListing) X(RouteListing) X(MaskRouting)         \
  X(HydRouting) X(AnchoredRouting) X(Joining) X(Grouping) X(Forecast) X(Choices)   \
  X(ProbedRouting) X(FitInputs) X(Features) X(Solving) X(Refinement) X(Residuals)  \
  X(Sampling) X(Reporting)

// These hold tiles of whole heads, so they are also compiled for each width.
#define RDNA35_TILE_KERNELS(X)                                           \
  X(Statistics) X(RiskSurvey) X(Attention) X(BlockDiagonal) X(AnchoredMasses) \
  X(AnchoredTilts) X(Projection) X(Probing) X(TailSurvey)

// A head is zero-padded to the next of these. A test may compile fewer.
#ifndef RDNA35_WIDTHS
#define RDNA35_WIDTHS(X, ...)                                                  \
  X(32, __VA_ARGS__) X(48, __VA_ARGS__) X(64, __VA_ARGS__) X(80, __VA_ARGS__)  \
  X(96, __VA_ARGS__) X(112, __VA_ARGS__) X(128, __VA_ARGS__) X(160, __VA_ARGS__) \
  X(192, __VA_ARGS__) X(224, __VA_ARGS__) X(256, __VA_ARGS__)
#endif
// clang-format on

namespace rdna35 {

#define RDNA35_ENUMERATOR(name) k##name,
enum class Kernel {
  RDNA35_PLAIN_KERNELS(RDNA35_ENUMERATOR) RDNA35_TILE_KERNELS(RDNA35_ENUMERATOR)
};
#undef RDNA35_ENUMERATOR

#define RDNA35_ELEMENT(width, ...) width,
inline constexpr int kWidths[] = {RDNA35_WIDTHS(RDNA35_ELEMENT, )};
#undef RDNA35_ELEMENT

}  // namespace rdna35
