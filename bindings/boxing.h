// Registers C++ functions as torch operators.
//
// An argument is a Tensor, int64_t, double, bool, std::string or std::vector<int64_t>, or an
// optional one. A function returns a Tensor, an optional one, or a std::tuple of those.
//
// torch 2.9 hands no list or string to a stable-ABI kernel. There the function is registered as
// `_packed_NAME`, which takes them as tensors, and runtime/registration.py packs them.
#pragma once

#include <bit>
#include <cstdio>
#include <optional>
#include <stdexcept>
#include <tuple>

#include "torch_abi.h"

namespace rdna35::bindings {

inline bool packs_arguments() { return !NewerTorch::get().torch_list_size; }

// take() consumes a value of torch's stack, and give() makes one.
template <class T>
struct Boxed;

template <>
struct Boxed<Tensor> {
  static std::string packed_type() { return "Tensor"; }
  static Tensor take(StableIValue value) { return Tensor(std::bit_cast<AtenTensorHandle>(value)); }
  static StableIValue give(Tensor tensor) { return std::bit_cast<StableIValue>(tensor.release()); }
};

template <>
struct Boxed<int64_t> {
  static std::string packed_type() { return "int"; }
  static int64_t take(StableIValue value) { return value; }
};

template <>
struct Boxed<double> {
  static std::string packed_type() { return "float"; }
  static double take(StableIValue value) { return std::bit_cast<double>(value); }
};

template <>
struct Boxed<bool> {
  static std::string packed_type() { return "bool"; }
  static bool take(StableIValue value) { return static_cast<uint8_t>(value); }
};

template <>
struct Boxed<std::vector<int64_t>> {
  static std::string packed_type() { return "Tensor"; }
  static std::vector<int64_t> take(StableIValue value);
};

template <>
struct Boxed<std::string> {
  static std::string packed_type() { return "Tensor"; }
  static std::string take(StableIValue value);
};

// Frees the cell in which torch passes an optional value, and returns the value.
StableIValue take_cell(StableIValue cell);

template <class T>
struct Boxed<std::optional<T>> {
  static std::string packed_type() { return Boxed<T>::packed_type() + "?"; }
  static std::optional<T> take(StableIValue cell) {
    if (!cell) return {};
    return Boxed<T>::take(take_cell(cell));
  }
  static StableIValue give(std::optional<T> value) {
    if (!value) return {};
    return std::bit_cast<StableIValue>(new StableIValue(Boxed<T>::give(std::move(*value))));
  }
};

// A namespace of torch.ops. One kernel serves every device, so that an unsupported one gets our
// message. The operators stay registered until the process ends.
class Library {
 public:
  explicit Library(const char* name);

  // `signature` is the schema without the name: "(Tensor q, ...) -> Tensor".
  template <auto Function>
  void add(const std::string& name, const std::string& signature) {
    add(name, signature, packed_types(Function), &boxed<Function>);
  }

 private:
  void add(const std::string& name, const std::string& signature,
           const std::vector<std::string>& packed_types, BoxedKernel* kernel);

  template <class Result, class... Arguments>
  static std::vector<std::string> packed_types(Result (*)(Arguments...)) {
    return {Boxed<std::decay_t<Arguments>>::packed_type()...};
  }

  template <class... Results>
  static void give(StableIValue* stack, std::tuple<Results...> results) {
    std::apply([&](Results&... each) { ((*stack++ = Boxed<Results>::give(std::move(each))), ...); },
               results);
  }
  template <class Result>
  static void give(StableIValue* stack, Result result) {
    *stack = Boxed<Result>::give(std::move(result));
  }

  template <class Result, class... Arguments>
  static void call(Result (*function)(Arguments...), StableIValue* stack) {
    [&]<size_t... Index>(std::index_sequence<Index...>) {
      give(stack, function(Boxed<std::decay_t<Arguments>>::take(stack[Index])...));
    }(std::index_sequence_for<Arguments...>{});
  }

  template <auto Function>
  static void boxed(StableIValue* stack, uint64_t, uint64_t) {
    char message[1024];  // torch's exception would not run a string's destructor
    bool invalid_argument;
    try {
      return call(Function, stack);
    } catch (const std::exception& error) {
      invalid_argument = dynamic_cast<const std::invalid_argument*>(&error);
      // From 2.15 torch turns either kind into a RuntimeError, so ops.py goes by this.
      const char* const mark = invalid_argument ? " (invalid argument)" : "";
      std::snprintf(message, sizeof message, "%.1000s%s", error.what(), mark);
    }
    throw_to_torch(invalid_argument, message);
  }

  TorchLibraryHandle definitions_, kernels_;
};

}  // namespace rdna35::bindings
