// Samples from video files.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "kiln/description.h"
#include "kiln/image.h"

namespace kiln {

struct PreparedFrame {
  /// A batch of one picture.
  Tensor tensor;
  std::string name;
};

/// How many frames to take from each of `videos` files, so that their number and their memory are bounded.
size_t frames_per_video(size_t videos, const TensorInfo& picture);

/// All the frames if there are at most `limit`; else more than half as many, evenly spaced from the first.
std::vector<PreparedFrame> sample_video(const std::filesystem::path& path, size_t limit,
                                        const std::function<Tensor(const Image&)>& prepare);

}  // namespace kiln
