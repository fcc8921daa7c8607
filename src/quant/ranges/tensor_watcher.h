// Running a graph with a device's kernels, and looking at its tensors on the way.
#pragma once

#include <functional>

#include "engine/device.h"
#include "engine/planned_network.h"

namespace kiln {

class TensorWatcher {
 public:
  using See = std::function<void(ValueId value, const Tensor& tensor)>;

  /// For inputs of exactly these shapes, on a device that is present.
  TensorWatcher(const Graph& graph, const std::vector<Shape>& shapes, const Device& device);

  /// The lowered graph. What a kernel fuses is not in it.
  const Graph& graph() const { return lowered_.graph; }
  std::string device_name() const { return executor_->device_name(); }

  /// Shows the inputs and then each node's result, views and concatenations included.
  void run(std::span<const Tensor> inputs, const See& see);

 private:
  BatchedGraph lowered_;
  Plan plan_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Program> program_;
  std::unique_ptr<Executor> executor_;
  /// By value: whether a step computes it, and how many of the nodes without one read it.
  std::vector<bool> has_kernel_;
  std::vector<int64_t> view_readers_;
};

}  // namespace kiln
