// What an engine provides. Kernels use nothing else of it, and each engine asserts IsEngine.
//
// An engine is a class template on the number type and the tile width, with only static members.
//
//   workgroup  kThreads threads, in kWaves waves of kLanes, which run one item of a launch.
//   tile       kTileRows tokens by kWidth channels of 16 bits, in shared or global memory. Its
//              layout is the engine's own, and may differ for keys and values, but each slice of
//              kSlice channels is contiguous.
//   fragment   A thread's share of an fp32 matrix of kQueryRows rows: kRows rows, and one in
//              kColumnSplit of their columns. An element is a Real: a float, or a vector that holds
//              several rows.
//   band       kBandRows consecutive rows. Each lies within one wave.
//
// A kernel is a class template on an engine, with `Job`, `Shared` and `run(job, item, shared)`. It
// may set kWaitsForMemory to ask for more workgroups at once than products would need.
//
// Rules for kernels
//   - Every thread of the workgroup calls what is marked [workgroup], and every lane of a wave what
//     is marked [wave], with control flow that is uniform among them.
//   - Shared memory starts undefined. What one thread writes there, others may read after sync();
//     if a product is to read it, after await_gathers().
//   - Items run in any order, or at once. Within a launch they share nothing that is written,
//     except through the atomics. Only integers are added so, which keeps results the same from
//     run to run.
//   - `staging` is a tile of shared memory that nothing else is using. If kStagingTiles is 0, it
//     may be null.
#pragma once

#include <concepts>

#include "core/tile/tile_runs.h"

namespace rdna35 {

// For an engine that does not mind where the number is.
template <class Real>
struct PlainBroadcast {
  Real value;
  RDNA35_INLINE Real operator[](int /*e*/) const { return value; }
};

template <class E>
concept HasWorkgroup = requires(uint32_t* counter, const int* constant, bool (*test)(int)) {
  requires E::kThreads == E::kWaves* E::kLanes&& E::kWaves <= kMaxWaves && 32 % E::kLanes == 0;
  { E::kMixesKernels } -> std::convertible_to<bool>;  // see Interleaved
  { E::thread() } -> std::same_as<int>;
  { E::wave() } -> std::same_as<int>;
  { E::lane() } -> std::same_as<int>;
  E::sync();                                       // [workgroup] a barrier
  { E::wave_sum(1) } -> std::same_as<int>;         // [wave] every lane gets the same bits
  { E::wave_sum(1.0f) } -> std::same_as<float>;    // [wave]
  { E::any(true) } -> std::same_as<bool>;          // [wave] also takes a comparison of Reals
  { E::mask_of(test) } -> std::same_as<uint64_t>;  // [wave] bit i is test(i)
  // [wave] The lanes share the address, and nothing in this launch writes there.
  { E::uniform_load(constant) } -> std::same_as<int>;
  // [wave] The same for so many words, one after another. It stays at the last.
  { typename E::WordReader{counter, 1}.next() } -> std::same_as<uint32_t>;
  E::atomic_add(counter, 1u);  // in shared or global memory
  E::atomic_max(counter, 1u);
};

template <class E, class Real = typename E::Real>
concept HasArithmetic = requires(Real x, float scalar) {
  { E::kType } -> std::convertible_to<DType>;
  { E::splat(scalar) } -> std::same_as<Real>;
  { E::max(x, x) } -> std::same_as<Real>;
  { E::min(x, x) } -> std::same_as<Real>;
  { E::exp2(x) } -> std::same_as<Real>;  // these two take a float as well
  { E::log2(x) } -> std::same_as<Real>;
  { E::rsqrt(x) } -> std::same_as<Real>;
  E::settle(x);  // keeps the compiler from putting off its computation
  // x again, for a product with that element of a fragment.
  { typename E::Broadcast{x}[0] } -> std::same_as<Real>;
  { E::narrow(scalar) } -> std::same_as<Bits16>;  // rounds to kType
  { E::widen(Bits16{}) } -> std::same_as<float>;
  { E::float_bits(scalar) } -> std::same_as<uint32_t>;
  { E::from_bits(0u) } -> std::same_as<float>;
  { E::popcount(uint64_t{}) } -> std::same_as<int>;
  { E::lowest_bit(1u) } -> std::same_as<int>;
};

// `r` is one of the thread's rows, and `e` one of its elements in that row.
template <class E, class Real = typename E::Real>
concept HasFragments =
    requires(typename E::template Fragment<kTileRows> fragment, Real x, int r, int e, int slot,
             void (*visit)(int, float), float (*value_of)(int), float (&owned)[E::kOwnedColumns]) {
      requires E::kRows > 0 && E::kColumnSplit > 0;
      { fragment.at(r, e) } -> std::same_as<Real&>;
      E::row(r);  // an int, or a vector of them
      // The element's column is the sum of these two, which have no bit in common.
      { E::first_column() } -> std::same_as<int>;
      { E::column_offset(e) } -> std::same_as<int>;
      E::each_row(r, x, visit);                              // visit(row, value) for each row in x
      { E::row_values(r, value_of) } -> std::same_as<Real>;  // the reverse
      { E::of_row(x, 0) } -> std::same_as<float>;            // one of those rows' values
      { E::row_sum(x) } -> std::same_as<Real>;  // [wave] over the threads that share a row
      { E::row_max(x) } -> std::same_as<Real>;  // [wave]

      // A number for each column of each band is held by one thread of its wave, in one of its
      // slots.
      { E::owned_band(slot) } -> std::same_as<int>;
      { E::owned_column(slot) } -> std::same_as<int>;
      E::add_to_columns(fragment, owned);  // [wave] to every row of the band
      E::sum_columns(fragment, owned);     // [wave] over the rows of the band
    };

// All of these are [workgroup]. A token below zero, or a channel past rows.dim, reads as zero and
// is not written.
template <class E>
concept MovesRows = requires(Bits16* tile, Bits16* staging, InputRows in, OutputRows out,
                             typename E::Tokens tokens, int (*token_of)(int), uint64_t* shared_mask,
                             typename E::template Fragment<E::kWidth> result) {
  requires E::kTileAlignment % kAlignment == 0 && E::kStagingTiles <= 1;
  { E::tokens(token_of) } -> std::same_as<typename E::Tokens>;  // token_of(row)
  E::has_token(tokens, 0) ? E::splat(1) : E::splat(0);          // for one of the thread's rows
  E::mark_present(tokens, shared_mask);  // a bit for each row that has a token
  E::prefetch(in, tokens);               // a hint that these rows are about to be read
  // Into shared memory, and complete after await_gathers(), which is also a barrier. With
  // kAsyncGathers the thread goes on meanwhile, so it pays to gather ahead.
  E::template gather_keys<E::kWidth>(tile, in, tokens);
  E::template gather_values<E::kWidth>(tile, in, tokens);
  E::await_gathers();
  { E::kAsyncGathers } -> std::convertible_to<bool>;
  { E::load_queries(staging, in, tokens) } -> std::same_as<typename E::Queries>;
  { E::widen(E::load_queries(staging, in, tokens)) } -> std::same_as<decltype(result)>;
  E::store(staging, out, tokens, result);  // rounds to kType
};

// The products are [workgroup]. They read a tile that is in shared memory or that a stream yielded,
// call `meanwhile` once while they run, and may skip what lies outside `extent`.
template <class E, class Scores = typename E::template Fragment<kTileRows>>
concept Multiplies =
    requires(const Bits16* tile, typename E::Queries queries, typename E::Weights weights,
             typename E::Real (*element)(int, int), typename E::template Fragment<E::kWidth> sum,
             Idle meanwhile, Extent extent, int row, int channel, int width) {
      // Where an element lies in a tile of this width, or of another. A key's run of kChunk
      // channels is contiguous.
      { E::key_index(row, channel) } -> std::same_as<int>;
      { E::key_index(row, channel, width) } -> std::same_as<int>;
      { E::value_index(row, channel) } -> std::same_as<int>;
      // One slice of a tile, with a row for each channel and a column for each token.
      { E::transposed_keys(tile) } -> std::same_as<Scores>;
      { E::transposed_values(tile) } -> std::same_as<Scores>;

      { E::scores(queries, tile, meanwhile, extent) } -> std::same_as<Scores>;  // queries x keys^T
      { E::weights(element) } -> std::same_as<typename E::Weights>;  // from element(r, e), rounded
      E::add_weighted(sum, weights, tile, meanwhile, extent);        // sum += weights x values
    };

// A stream brings tiles from global memory ahead of their use. Its source's next() gives each
// tile's address, and then null. All of it is [workgroup].
template <class E, class Stream = typename E::template Stream<TileRuns>>
concept Streams = requires(Stream stream, typename Stream::Shared shared, TileRuns source) {
  Stream(shared, source);
  { stream.next() } -> std::same_as<const Bits16*>;  // valid until the following next()
  stream.refill();                                   // exactly once after each next()
  stream.restart(source);                            // after the last tile of the source before
  // Staging, before the first next() or after the last.
  { stream.spare() } -> std::same_as<Bits16*>;
};

// Bytes<Columns, Signed> is a fragment in 8 bits. A panel is kSlice columns of it in memory, and
// the panels of wider rows follow each other.
template <class E, class Signed = typename E::template Bytes<kSlice, true>,
          class Unsigned = typename E::template Bytes<kSlice, false>>
concept MultipliesBytes = requires(Signed bytes, Unsigned weights, float (*element)(int), int r,
                                   Bits16* panel, Bits16* staging, Idle meanwhile,
                                   typename E::template Stream<TileRuns>& stream) {
  requires std::same_as<typename E::Real, float>;
  { E::wave_max(1.0f) } -> std::same_as<float>;  // [wave] of numbers not below 0
  requires !E::kAsyncGathers || requires { E::queries_in(staging); };  // a tile of keys as Queries
  requires E::kLog2ByteUnit <= 0;
  E::set_row(bytes, r, element);  // rounds element(e) to that unit; it must fit
  { E::byte_sum(weights, r) } -> std::same_as<float>;  // of this thread's elements
  E::store_panel(staging, panel, bytes);               // [workgroup] staging is a panel here
  // A stream can take over from another that has ended, whatever its source.
  std::remove_reference_t<decltype(stream)>(stream, TileRuns{});
  // [workgroup] rows x panels^T, both signed or both not, as a fragment of integers. Signed sums
  // may have a constant added, which from_sum() takes off.
  { E::byte_products(weights, panel, meanwhile).at(r, 0) } -> std::same_as<int&>;
  { E::from_sum(0) } -> std::same_as<float>;
  // Line(origin, slope, height)(sum, e) is height + slope x (from_sum(sum) - origin).
  { typename E::Line(0.0f, 0.0f, 0.0f)(0, 0) } -> std::same_as<float>;
};

// An engine multiplies bytes only if that pays.
template <class E>
concept IsEngine = HasWorkgroup<E> && HasArithmetic<E> && HasFragments<E> && MovesRows<E> &&
                   Multiplies<E> && Streams<E> && (!E::kMultipliesBytes || MultipliesBytes<E>);

}  // namespace rdna35
