// A checked call's launches, and the layout of its workspace.
#pragma once

#include <memory>
#include <vector>

#include "core/host/launch.h"
#include "core/kernels.h"

namespace rdna35 {

class Plan : public Arena {
 public:
  // Starts with the copy of any input that is not aligned. q must have heads.
  Plan(const Inputs& inputs, void* workspace);

  // The inputs as kernels can read them.
  const Inputs& inputs() const { return inputs_; }
  int width() const { return width_; }

  // Appends a launch of the job's kernel, unless it has no items.
  template <class Job>
  void add(const Job& job) {
    if (job.items() == 0) return;
    const void* const kept = jobs_.emplace_back(std::make_shared<Job>(job)).get();
    launches_.push_back({kernel_for(job), inputs_.dtype, width_, job.items(), kept, item_cost()});
  }

  Status check() const;
  Status run(const Execution& execution) const;

 private:
  CopyJob make_readable(Input& view);
  int64_t item_cost() const;

  Inputs inputs_;
  int width_;
  std::vector<std::shared_ptr<const void>> jobs_;
  std::vector<Launch> launches_;
};

}  // namespace rdna35
