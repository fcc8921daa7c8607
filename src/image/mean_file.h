// nvinfer's mean-file: a picture that is subtracted from every input.
#pragma once

#include <filesystem>

#include "image/sample_layout.h"

namespace kiln {

/// float32 [channels, height, width], from a PPM or PGM file of the input's size. Channels keep the file's
/// order.
Tensor read_mean_file(const std::filesystem::path& path, const SampleLayout& input);

}  // namespace kiln
