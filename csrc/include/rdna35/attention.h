// The C++ API of rdna35-native. It needs neither torch nor Python.
//
// A call allocates no device memory and never waits for the GPU: ask for the workspace size, pass
// that much memory, and the work is queued on your stream. Calls that share no workspace or output
// may run at the same time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rdna35/export.h"

namespace rdna35 {

inline constexpr int kBlock = 64;  // tokens in a block
inline constexpr int kMaxTokens = 1 << 21;
inline constexpr int kMaxDim = 256;
inline constexpr int kMaxExactRanges = 16;
inline constexpr int kMaxBlocksPerCall = 1 << 22;    // batch x heads x blocks
inline constexpr int kMaxAnchoredPairs = INT32_MAX;  // heads x query blocks x key blocks
inline constexpr int kMaxCheckRows = 2048, kCheckRowStep = 128;
inline constexpr int kAlignment = 16;  // bytes

struct [[nodiscard]] Status {
  enum class Code {
    kOk,
    kInvalidArgument,
    kLimitExceeded,
    kUnsupportedDevice,
    kLaunchFailed,
    kInterrupted
  };
  Code code = Code::kOk;
  std::string message = {};
  bool ok() const { return code == Code::kOk; }
};

enum class DType { kBFloat16, kFloat16 };

// A [batch, heads, tokens, dim] array. Strides count elements.
template <class Data>
struct View {
  Data* data = nullptr;
  int64_t batch = 0, heads = 0, tokens = 0, dim = 0;
  int64_t batch_stride = 0, head_stride = 0, token_stride = 0, channel_stride = 1;
};
using Input = View<const void>;  // any strides
using Output = View<void>;       // q's shape; contiguous rows that start on kAlignment bytes

// k and v have one shape. Their batch is q's or 1, and their heads divide q's.
struct Inputs {
  DType dtype = DType::kBFloat16;
  Input q, k, v;
};

// One byte a key, in the memory k lives in: nonzero takes part, zero is padding.
struct KeyMask {
  const uint8_t* data = nullptr;
  int64_t batch_stride = 0, head_stride = 0, token_stride = 1;
};

// One byte for each pair of a query block and a key block, in the memory q lives in: nonzero is
// computed. The sizes are [batch, q heads, query blocks, key blocks].
struct BlockMask {
  const uint8_t* data = nullptr;
  int64_t batch_stride = 0, head_stride = 0, query_stride = 0, key_stride = 1;
};

struct TokenRange {
  int64_t begin = 0, end = 0;
};

struct AttentionOptions {
  double tolerance = 0.1;                     // on each head's relative L2 error; 0 is dense
  std::optional<double> scale = {};           // 1 / sqrt(dim) if absent
  std::vector<int64_t> grid = {};             // empty, (H, W) or (F, H, W)
  std::optional<int64_t> grid_start = {};     // absent: the grid is the whole sequence
  std::vector<TokenRange> exact_ranges = {};  // tokens that attend, and are attended, exactly
  KeyMask key_mask = {};
  // Where these lie in k, if not where they lie in q.
  std::optional<int64_t> key_grid_start = {};
  std::optional<std::vector<TokenRange>> key_exact_ranges = {};
};

// What attention() did. Each is [batch, q heads], in the memory q lives in.
struct Report {
  float* exact_share = nullptr;        // of the pairs of blocks
  float* error = nullptr;              // relative L2, on rows that the fit did not use
  int64_t check_rows = kMaxCheckRows;  // how many, in steps of kCheckRowStep; each sees every key
};

// kHyd is the PISA paper's. kAnchored and kGrouped are closer to dense attention, and may improve
// further. kTopK leaves the other blocks out, as checkpoints trained with SLA expect.
enum class Method { kHyd, kAnchored, kGrouped, kTopK };

// What pisa_groups() wrote, in the memory q lives in. A batch_stride of 0 gives every batch item
// the same groups.
struct Groups {
  const int16_t* data = nullptr;
  int64_t batch_stride = 0;
};

// The fields without a comment mean what they do in AttentionOptions.
struct PisaOptions {
  double exact_budget = 0.15625;             // share of the key blocks a query block keeps
  std::optional<int64_t> exact_blocks = {};  // overrides exact_budget
  std::optional<double> scale = {};
  std::vector<int64_t> grid = {};
  std::optional<int64_t> grid_start = {};
  std::vector<TokenRange> exact_ranges = {};
  KeyMask key_mask = {};
  Method method = Method::kHyd;  // how blocks are made and chosen
  std::optional<int64_t> key_grid_start = {};
  std::optional<std::vector<TokenRange>> key_exact_ranges = {};
  Groups groups = {};  // for kGrouped, in place of those that it would find
};

struct BlockSparseOptions {
  BlockMask mask = {};
  std::optional<double> scale = {};
};

struct BlockDiagonalOptions {
  bool causal = false;
  std::optional<double> scale = {};
};

// Memory on the device that runs the call, aligned to kAlignment. Its contents do not matter.
struct Workspace {
  void* data = nullptr;
  size_t bytes = 0;
};

enum class Device { kCpu, kGpu };

struct Execution {
  Device device = Device::kCpu;
  // GPU: a hipStream_t or cudaStream_t of the calling thread's current device.
  void* stream = nullptr;
  // CPU: runs work(argument) once on each of your threads, and waits. Null starts a thread a core.
  void (*run_on_threads)(void (*work)(void*), void* argument) = nullptr;
  // CPU: asked several times a second, on the calling thread. If true, the call ends with
  // kInterrupted, and its outputs are undefined.
  bool (*interrupted)() = nullptr;
};

// The *_workspace and *_sizes functions check a call as the call itself does, and touch no memory.
RDNA35_API Status attention_workspace(const Inputs& inputs, const AttentionOptions& options,
                                      size_t* bytes, const std::optional<Report>& report = {});

// Attention within a tolerance. A report takes a little longer, and does not change `out`.
RDNA35_API Status attention(const Inputs& inputs, const AttentionOptions& options,
                            const Output& out, const Workspace& workspace,
                            const Execution& execution, const std::optional<Report>& report = {});

struct PisaSizes {
  size_t workspace_bytes = 0;
  int64_t query_blocks = 0, key_blocks = 0;
  int64_t group_entries = 0;  // in each batch item's row of Groups
};

RDNA35_API Status pisa_sizes(const Inputs& inputs, const PisaOptions& options, PisaSizes* sizes);

RDNA35_API Status pisa(const Inputs& inputs, const PisaOptions& options, const Output& out,
                       const Workspace& workspace, const Execution& execution);

// Writes which blocks pisa() treats exactly: bytes [batch, q heads, query_blocks, key_blocks].
RDNA35_API Status pisa_routes(const Inputs& inputs, const PisaOptions& options, uint8_t* exact,
                              const Workspace& workspace, const Execution& execution);

// Writes the token in each row of those blocks, or -1: [batch, q heads, query_blocks + key_blocks,
// kBlock], with the query blocks first.
RDNA35_API Status pisa_blocks(const Inputs& inputs, const PisaOptions& options, int32_t* tokens,
                              const Workspace& workspace, const Execution& execution);

// Writes the groups that kGrouped finds: [batch, group_entries].
RDNA35_API Status pisa_groups(const Inputs& inputs, const PisaOptions& options, int16_t* groups,
                              const Workspace& workspace, const Execution& execution);

RDNA35_API Status block_sparse_workspace(const Inputs& inputs, const BlockSparseOptions& options,
                                         size_t* bytes);

// Attention over exactly the mask's blocks. Unless it is null, `log_sum_exp` gets the natural
// logarithm of each query's softmax denominator: [batch, q heads, q tokens].
RDNA35_API Status block_sparse(const Inputs& inputs, const BlockSparseOptions& options,
                               const Output& out, float* log_sum_exp, const Workspace& workspace,
                               const Execution& execution);

// The size is zero unless an input is unaligned and has to be copied.
RDNA35_API Status block_diagonal_workspace(const Inputs& inputs,
                                           const BlockDiagonalOptions& options, size_t* bytes);

RDNA35_API Status block_diagonal(const Inputs& inputs, const BlockDiagonalOptions& options,
                                 const Output& out, const Workspace& workspace,
                                 const Execution& execution);

}  // namespace rdna35
