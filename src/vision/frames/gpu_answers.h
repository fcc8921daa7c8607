// Answers a batch's requests on a GPU, so that only what they ask for comes back.
#pragma once

#include "backends/cuda/frame_kernels.h"
#include "backends/cuda/runtime.h"
#include "backends/cuda/staging.h"
#include "engine/batch.h"
#include "vision/frames/frame_runner.h"

namespace kiln {

/// One sample's share of an output, in the device's memory.
struct DeviceOutput {
  DataType type = DataType::kFloat32;
  Shape shape;
  const std::byte* first = nullptr;
  /// From one sample of the batch to the next.
  int64_t step_bytes = 0;
};

std::vector<DeviceOutput> device_outputs(const Engine& engine, const cuda::StreamExecutor& executor,
                                         Batching batching);

/// Use it within a Gpu::Scope.
class GpuAnswers {
 public:
  GpuAnswers(const cuda::Gpu& gpu, cuda::StreamHandle stream, std::vector<DeviceOutput> outputs);

  /// Uploads the requests. The last batch must have finished.
  void stage(std::span<const FrameJob> jobs);
  /// Answers some of the staged jobs from what the outputs then hold.
  void enqueue(const cuda::FrameKernels& kernels, size_t first, size_t count) const;
  /// Once the stream has finished. If the rows did not fit, it gives nothing and makes room for another try.
  std::optional<std::vector<SampleOutputs>> collect();

 private:
  /// Where a job's entries start in the lists below.
  struct Starts {
    size_t query;
    size_t download;
  };

  struct Query {
    std::span<const cuda::TileAnswer> tiles;
    size_t width;
  };

  cuda::RowJob describe(const RowQuery& query, size_t sample);
  cuda::FieldSource describe(const RowField& field, size_t sample) const;
  Rows read(const Query& query) const;

  cuda::StreamHandle stream_;
  std::vector<DeviceOutput> outputs_;
  std::vector<int64_t> output_sizes_;
  cuda::Staging requests_;
  cuda::Staging answers_;
  /// The room for the rows of a batch, in words.
  size_t capacity_;

  // These are for one batch.
  cuda::RowArguments arguments_ = {};
  std::span<const uint32_t> words_;
  int64_t most_rows_ = 0;
  /// By job, and one more for their ends.
  std::vector<Starts> starts_;
  std::vector<Query> queries_;
  /// One for each output of each job that wants tensors.
  std::vector<std::span<std::byte>> downloads_;
};

}  // namespace kiln
