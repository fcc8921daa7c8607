#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kiln/tensor.h"

namespace kiln {

/// An input or output of a network.
struct TensorInfo {
  std::string name;
  DataType type = DataType::kFloat32;
  /// At the largest batch. In a model, -1 is a size that the model leaves open.
  Shape shape;
  /// The axis that shrinks with the batch, if any.
  std::optional<int> batch_axis;
  /// Whether IoFormat::kFp16Nhwc moved the model's axis 1 to the end.
  bool is_moved_to_nhwc = false;
  /// Inputs only: the axes, other than the batch, along which a run may have any size. `shape` is the one
  /// that the engine was built for; another is planned on its first use.
  std::vector<int> open_axes;
  /// Outputs only: the axis whose size depends on the data, if any. `shape` has its upper bound.
  std::optional<int> counted_axis;
};

/// One node of a model, or one step of an engine's plan.
struct LayerInfo {
  std::string name;
  /// What it computes, such as "Conv 3x3/2 + Relu".
  std::string operation;
  /// Of its first output; in an engine, at the largest batch.
  Shape shape;
  /// The model's layers that it stands for.
  std::vector<std::string> source_layers;
  /// Engines only: "fp32", "fp16", or an integer type.
  std::string precision;
  /// Engines only: the kernel that was chosen.
  std::string tactic;
  int64_t multiply_adds = 0;
  int64_t weight_bytes = 0;
};

/// What is inside a model or an engine.
struct Description {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<LayerInfo> layers;
  /// Engines only: a JSON object with everything that shaped the build.
  std::string recipe;
  /// Engines only: working memory that each Context needs.
  int64_t arena_bytes = 0;
};

class EngineState;
class ContextState;

/// A network ready to run. It is immutable and cheap to copy; any number of threads may share it.
class KILN_API Engine {
 public:
  /// Reads an engine file. Needs no device: that is first touched by a Context.
  static Engine load(const std::filesystem::path& path);
  /// Writes the engine file, whole or not at all.
  void save(const std::filesystem::path& path) const;

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  int64_t max_batch() const;
  /// What the model says about itself, such as its "format" and "labels".
  const std::map<std::string, std::string>& metadata() const;
  Description describe() const;

  /// For the library's own use; see build_engine() and load().
  explicit Engine(std::shared_ptr<const EngineState> state);

 private:
  friend class Context;
  std::shared_ptr<const EngineState> state_;
};

struct ContextOptions {
  /// "cpu", "cuda", "cuda:N", or "auto": the kind of device that the engine was built for, else the CPU.
  std::string device = "auto";
  /// CPU threads for one run; 0 is one per available core.
  int threads = 0;
};

struct BenchmarkOptions {
  /// 0 is the engine's largest.
  int64_t batch = 0;
  /// Roughly how long to measure.
  double seconds = 1.0;
  /// Also time each layer.
  bool profile = false;
};

/// Compute time of one batch, with random data that is already on the device.
struct BenchmarkResult {
  int64_t batch = 0;
  int64_t runs = 0;
  double median_ms = 0;
  double min_ms = 0;
  double max_ms = 0;
  struct Layer {
    /// As planned for this device, at the measured batch.
    LayerInfo info;
    double ms = 0;
  };
  std::vector<Layer> layers;
};

/// The working memory and threads or stream that run an engine. Use it from one thread at a time.
class KILN_API Context {
 public:
  explicit Context(const Engine& engine, const ContextOptions& options = {});
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  /// Runs one batch, whose size comes from the inputs' shapes. Tensors are in the order of
  /// Engine::inputs() and Engine::outputs().
  std::vector<Tensor> run(std::span<const Tensor> inputs);
  /// The same, into `outputs`. Those with the right type and shape are overwritten, the others replaced: a
  /// tensor over your own memory must have the shape of this batch.
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs);

  BenchmarkResult benchmark(const BenchmarkOptions& options = {});

  /// What it runs on, for people: "NVIDIA H100 80GB HBM3", or "CPU (AVX2, 8 threads)".
  std::string device_name() const;

 private:
  std::unique_ptr<ContextState> state_;
};

/// Whether the file starts as an engine file does.
KILN_API bool is_engine_file(const std::filesystem::path& path);

}  // namespace kiln
