// The kernels that come before and after an engine that runs on frames. One module serves every engine.
#pragma once

#include "backends/cuda/gpu.h"
#include "backends/cuda/kernels/frames/jobs.h"

namespace kiln::cuda {

/// Through the cache folder. It needs NVRTC, but no GPU.
std::string compile_frame_kernels(int architecture);

/// Like all that is on a GPU, it is made and used within a Gpu::Scope.
class FrameKernels {
 public:
  FrameKernels(const Gpu& gpu, const std::string& machine_code);

  void make_pictures(PictureArguments arguments, size_t jobs, StreamHandle stream) const;
  /// `most_rows` is the largest of the jobs' RowJob::rows.
  void pick_rows(RowArguments arguments, size_t jobs, int64_t most_rows, StreamHandle stream) const;

 private:
  Owned<ModuleHandle> module_;
  FunctionHandle make_pictures_ = nullptr;
  FunctionHandle pick_rows_ = nullptr;
};

}  // namespace kiln::cuda
