// The source of one kernel. It only instantiates a template from kernels/, with a struct of named constants:
//
//   struct Config {
//     static constexpr auto kThreads = 256;
//     static constexpr WindowAxis kWidthAxis = {.input = 112, .output = 56, ...};
//   };
//   __global__ void kiln_pool(Arguments arguments) { pool<Config>(arguments); }
//
// Nothing but numbers and our own names goes into it, and no address, so equal layers share a kernel.
#pragma once

#include <string>

#include "backends/cuda/kernel.h"
#include "backends/cuda/walk.h"
#include "backends/plan.h"
#include "graph/ops/convolution.h"

namespace kiln::cuda {

// Values as device code spells them.
std::string_view element_type(const Layout& layout);
std::string spell(Extent extent);
std::string spell(float value);
std::string spell(const Walk& walk);
std::string spell(const Layout& layout, Lanes lanes);
/// For a caller that knows better than has_vectors().
std::string spell(Layout layout, Lanes lanes, bool vectors);
/// The function of math.cuh with this name from the graph: "math::leaky_relu" for "LeakyRelu".
std::string math_function(std::string_view name);
/// `activation` of `operand`, for a result that is stored as `stored`.
std::string spell(const Activation& activation, std::string_view operand, DataType stored);

class KernelWriter {
 public:
  static constexpr int kDefaultThreads = 256;

  /// The template `function` is in `header`.
  KernelWriter(const Step& step, std::string header, std::string function, int threads = kDefaultThreads);

  void number(std::string_view name, int64_t value) { constant(name, std::to_string(value)); }
  void flag(std::string_view name, bool value) { constant(name, value ? "true" : "false"); }
  void constant(std::string_view name, std::string_view expression);
  void type(std::string_view name, std::string_view definition);
  void function(std::string_view signature, std::string_view result);

  /// A struct in Config, for one part of a chain. `write` adds its members.
  void nest(std::string_view name, const std::function<void()>& write);

  /// Value: what the kernel computes in, float or int64_t.
  void value_type(bool is_float);
  /// kDepthAxis, kHeightAxis and kWidthAxis.
  void window(const Geometry& geometry);
  /// kHasSkip, activation() and after_skip().
  void epilogue(const Epilogue& epilogue, bool has_skip, DataType stored);

  /// A kernel with a block for each tile.
  Kernel finish(std::function<int64_t(int64_t batch)> tiles) const;
  /// The same, with few enough registers for so many blocks on a multiprocessor.
  Kernel finish_resident(std::function<int64_t(int64_t batch)> tiles, int resident_blocks) const;
  /// Adds kWalk. Each block takes this many of its steps: by default, one for each thread.
  Kernel finish(const Walk& walk, int64_t steps_in_block = 0);
  /// A kernel that takes TensorMaps, and whose resident blocks share the tiles.
  Kernel finish_persistent(std::function<int64_t(int64_t batch)> tiles, int resident_blocks) const;
  /// A kernel that takes TensorMaps, with a cluster of blocks for each tile.
  Kernel finish_clustered(std::function<int64_t(int64_t batch)> tiles, int cluster_size,
                          int resident_blocks) const;

 private:
  Kernel write(std::string_view attributes, bool takes_maps) const;

  std::string header_;
  std::string function_;
  int threads_;
  bool is_chain_;
  bool needs_wide_index_;
  std::string members_;
};

}  // namespace kiln::cuda
