// The samples of one input, from either kind of file.
#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "image/picture_input.h"
#include "quant/data/source_files.h"

namespace kiln {

struct InputSamples {
  size_t count = 0;
  /// Any thread may call it.
  std::function<Tensor(size_t index)> read;
  std::function<std::string(size_t index)> name;
  /// How many files were left out as damaged.
  size_t skipped = 0;
};

/// In both, `input` has the shape of one sample. If that holds several pictures, the last sample is filled up
/// with the first ones. The frames of videos follow the pictures.
InputSamples open_pictures(const SourceFiles& files, const TensorInfo& input, const PictureInput& format);
InputSamples open_arrays(const std::vector<std::filesystem::path>& files, const TensorInfo& input);

}  // namespace kiln
