#include "tensors.h"

#include <algorithm>
#include <sstream>
#include <stdexcept>

namespace rdna35::bindings {
namespace {

using Sizes = std::vector<int64_t>;

// The Python wrappers raise this as a ValueError.
template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  std::ostringstream message;
  ((message << "rdna35: ") << ... << parts);
  throw std::invalid_argument(message.str());
}

std::string listed(const Sizes& sizes) {
  std::string text;
  for (const int64_t size : sizes) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

const char* dtype_name(const Tensor& tensor) {
  const std::pair<int32_t, const char*> names[] = {
      {aoti_torch_dtype_bfloat16(), "bfloat16"}, {aoti_torch_dtype_float16(), "float16"},
      {aoti_torch_dtype_float32(), "float32"},   {aoti_torch_dtype_float64(), "float64"},
      {aoti_torch_dtype_bool(), "bool"},         {aoti_torch_dtype_uint8(), "uint8"},
      {aoti_torch_dtype_int8(), "int8"},         {aoti_torch_dtype_int32(), "int32"},
      {aoti_torch_dtype_int64(), "int64"}};
  for (const auto& [dtype, name] : names) {
    if (dtype == tensor.dtype()) return name;
  }
  return "of another dtype";
}

template <class Data>
View<Data> to_view(const Tensor& tensor, Data* data) {
  const int64_t* const sizes = ask(aoti_torch_get_sizes, tensor.get());
  const int64_t* const strides = ask(aoti_torch_get_strides, tensor.get());
  const bool batched = tensor.dim() == 4;
  const int head_axis = batched ? 1 : 0;
  return {.data = data,
          .batch = batched ? sizes[0] : 1,
          .heads = sizes[head_axis],
          .tokens = sizes[head_axis + 1],
          .dim = sizes[head_axis + 2],
          .batch_stride = batched ? strides[0] : 0,
          .head_stride = strides[head_axis],
          .token_stride = strides[head_axis + 1],
          .channel_stride = strides[head_axis + 2]};
}

void check_placement(const char* name, const Tensor& tensor, const Tensor& q) {
  if (ask(aoti_torch_get_layout, tensor.get()) != aoti_torch_layout_strided()) {
    refuse(name, " must be a dense tensor");
  }
  if (!tensor.is_cpu() && !tensor.is_cuda()) {
    refuse(name, " is on an unsupported device; use the CPU or a ROCm or CUDA GPU");
  }
  if (tensor.is_cpu() != q.is_cpu() || tensor.device_index() != q.device_index()) {
    refuse(name, " is not on q's device");
  }
}

Input to_input(const char* name, const Tensor& tensor, const Tensor& q) {
  check_placement(name, tensor, q);
  const int32_t type = tensor.dtype();
  if (type != aoti_torch_dtype_bfloat16() && type != aoti_torch_dtype_float16()) {
    refuse(name, " is ", dtype_name(tensor),
           "; cast q, k and v to torch.bfloat16 or torch.float16");
  }
  if (type != q.dtype()) {
    refuse("q, k and v must have one dtype, but q is ", dtype_name(q), " and ", name, " ",
           dtype_name(tensor));
  }
  if ((q.dim() != 3 && q.dim() != 4) || tensor.dim() != q.dim()) {
    refuse("q, k and v must all be [B, H, T, D] or all [BH, T, D], but ", name, " has ",
           tensor.dim(), " dimensions");
  }
  return to_view(tensor, tensor.const_data_ptr());
}

// The stable ABI reports no reason for a failure, and nothing else can fail here.
Tensor allocate(const Tensor& q, int32_t dtype, const Sizes& sizes, const Sizes& strides) {
  AtenTensorHandle tensor;
  if (aoti_torch_empty_strided(sizes.size(), sizes.data(), strides.data(), dtype, q.device_type(),
                               q.device_index(), &tensor) == AOTI_TORCH_SUCCESS) {
    return Tensor(tensor);
  }
  const int64_t bytes = sizes[0] * strides[0] * aoti_torch_dtype_element_size(dtype);
  throw std::runtime_error("rdna35: out of memory when allocating " + std::to_string(bytes >> 20) +
                           " MiB");
}

Sizes contiguous_strides(const Sizes& sizes) {
  Sizes strides(sizes.size(), 1);
  for (size_t i = sizes.size() - 1; i > 0; --i) {
    strides[i - 1] = strides[i] * std::max<int64_t>(sizes[i], 1);
  }
  return strides;
}

Tensor new_contiguous(const Tensor& q, int32_t dtype, const Sizes& sizes) {
  return allocate(q, dtype, sizes, contiguous_strides(sizes));
}

Tensor new_floats(const Tensor& q, int axes) {
  Sizes sizes = q.sizes();
  sizes.resize(axes);
  return new_contiguous(q, aoti_torch_dtype_float32(), sizes);
}

Sizes groups_shape(const Tensor& q, const PisaSizes& sizes) {
  return {q.dim() == 4 ? q.size(0) : 1, sizes.group_entries};
}

// One for each head of q.
Tensor new_tables(const Tensor& q, int32_t dtype, int64_t rows, int64_t columns) {
  Sizes sizes = q.sizes();
  sizes.end()[-2] = rows;
  sizes.back() = columns;
  return new_contiguous(q, dtype, sizes);
}

}  // namespace

void check(const Status& status) {
  if (status.ok()) return;
  if (status.code == Status::Code::kInvalidArgument ||
      status.code == Status::Code::kLimitExceeded) {
    refuse(status.message);
  }
  throw std::runtime_error("rdna35: " + status.message);
}

Method to_method(const std::string& name) {
  if (name == "hyd") return Method::kHyd;
  if (name == "anchored") return Method::kAnchored;
  if (name == "grouped") return Method::kGrouped;
  if (name == "topk") return Method::kTopK;
  refuse("method must be 'hyd', 'anchored', 'grouped' or 'topk', got '", name, "'");
}

Inputs to_inputs(const Tensor& q, const Tensor& k, const Tensor& v) {
  const Input queries = to_input("q", q, q);
  return {q.dtype() == aoti_torch_dtype_float16() ? DType::kFloat16 : DType::kBFloat16, queries,
          to_input("k", k, q), to_input("v", v, q)};
}

Output to_output(const Tensor& out) { return to_view(out, out.mutable_data_ptr()); }

Workspace to_workspace(const Tensor& bytes) {
  return {bytes.mutable_data_ptr(), static_cast<size_t>(bytes.numel())};
}

KeyMask to_key_mask(const OptionalTensor& mask, const Tensor& q, const Tensor& k) {
  if (!mask) return {};
  check_placement("key_mask", *mask, q);
  if (mask->dtype() != aoti_torch_dtype_bool()) {
    refuse("key_mask must be torch.bool, True where a key takes part, got ", dtype_name(*mask));
  }
  const int64_t rows = q.dim() == 4 ? q.size(0) : k.size(0), keys = k.size(k.dim() - 2);
  const Sizes sizes = mask->sizes();
  const bool has_rows = sizes.size() > 1 && sizes[0] != 1;
  const int64_t count = has_rows ? rows : 1;
  if (sizes != Sizes{keys} && sizes != Sizes{count, keys} && sizes != Sizes{count, 1, 1, keys}) {
    refuse("key_mask must have shape [", keys, "], [", rows, ", ", keys, "] or [", rows, ", 1, 1, ",
           keys, "], got ", listed(sizes));
  }
  KeyMask view{.data = static_cast<const uint8_t*>(mask->const_data_ptr()),
               .token_stride = mask->stride(sizes.size() - 1)};
  (q.dim() == 4 ? view.batch_stride : view.head_stride) = has_rows ? mask->stride(0) : 0;
  return view;
}

BlockMask to_block_mask(const Tensor& mask, const Tensor& q, const Inputs& inputs) {
  check_placement("block_mask", mask, q);
  if (mask.dtype() != aoti_torch_dtype_bool()) {
    refuse("block_mask must be torch.bool, True where a block is computed, got ", dtype_name(mask));
  }
  Sizes whole = q.sizes();
  whole.end()[-2] = (inputs.q.tokens + kBlock - 1) / kBlock;
  whole.back() = (inputs.k.tokens + kBlock - 1) / kBlock;
  const Sizes sizes = mask.sizes();
  bool fits = sizes.size() >= 2 && sizes.size() <= whole.size();
  int64_t strides[4] = {};
  for (size_t back = 1; fits && back <= sizes.size(); ++back) {
    const int64_t size = sizes.end()[-back];
    fits = size == whole.end()[-back] || (back > 2 && size == 1);
    strides[4 - back] = size == 1 ? 0 : mask.stride(sizes.size() - back);
  }
  if (!fits) {
    refuse("block_mask must have shape ", listed(whole), " for blocks of ", kBlock,
           " tokens, or broadcast over batch and heads; got ", listed(sizes));
  }
  return {static_cast<const uint8_t*>(mask.const_data_ptr()), strides[0], strides[1], strides[2],
          strides[3]};
}

Groups to_groups(const OptionalTensor& groups, const Tensor& q) {
  if (!groups) return {};
  check_placement("groups", *groups, q);
  if (groups->dtype() != aoti_torch_dtype_int16() || groups->dim() != 2 ||
      (groups->size(1) > 1 && groups->stride(1) != 1)) {
    refuse("groups must come from pisa_groups: int16, in two dimensions, with contiguous rows");
  }
  return {static_cast<const int16_t*>(groups->const_data_ptr()),
          groups->size(0) == 1 ? 0 : groups->stride(0)};
}

void check_groups(const Tensor& groups, const Tensor& q, const PisaSizes& sizes) {
  const Sizes whole = groups_shape(q, sizes);
  if (groups.sizes() == whole || groups.sizes() == Sizes{1, whole[1]}) return;
  refuse("groups must come from a call with these heads, tokens and layout: its shape is ",
         listed(groups.sizes()), ", not ", listed(whole));
}

std::vector<int64_t> to_grid(const OptionalList& grid) {
  if (grid && grid->empty()) refuse("grid must be (H, W) or (F, H, W), got []");
  return grid.value_or(Sizes{});
}

std::vector<TokenRange> to_ranges(const OptionalList& bounds) {
  if (!bounds) return {};
  if (bounds->size() % 2 != 0) {
    refuse("exact_ranges must be [begin, end, begin, end, ...], got ", bounds->size(), " numbers");
  }
  std::vector<TokenRange> ranges;
  for (size_t i = 0; i < bounds->size(); i += 2) ranges.push_back({(*bounds)[i], (*bounds)[i + 1]});
  return ranges;
}

std::optional<std::vector<TokenRange>> to_key_ranges(const OptionalList& bounds) {
  if (!bounds) return {};
  return to_ranges(bounds);
}

Tensor new_output(const Tensor& q) {
  const Sizes sizes = q.sizes();
  const int32_t dtype = q.dtype();
  if (sizes.size() == 3) return new_contiguous(q, dtype, sizes);
  Sizes strides = contiguous_strides({sizes[0], sizes[2], sizes[1], sizes[3]});
  std::swap(strides[1], strides[2]);
  return allocate(q, dtype, sizes, strides);
}

Tensor new_routes(const Tensor& q, const PisaSizes& blocks) {
  return new_tables(q, aoti_torch_dtype_bool(), blocks.query_blocks, blocks.key_blocks);
}

Tensor new_tokens(const Tensor& q, const PisaSizes& blocks) {
  return new_tables(q, aoti_torch_dtype_int32(), blocks.query_blocks + blocks.key_blocks, kBlock);
}

Tensor new_groups(const Tensor& q, const PisaSizes& sizes) {
  return new_contiguous(q, aoti_torch_dtype_int16(), groups_shape(q, sizes));
}

Tensor new_head_floats(const Tensor& q) { return new_floats(q, q.dim() - 2); }
Tensor new_row_floats(const Tensor& q) { return new_floats(q, q.dim() - 1); }

Tensor new_workspace(const Tensor& q, size_t bytes) {
  return allocate(q, aoti_torch_dtype_uint8(), {static_cast<int64_t>(bytes)}, {1});
}

}  // namespace rdna35::bindings
