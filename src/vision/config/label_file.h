// nvinfer's label files.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace kiln {

/// The lines that are not empty, each split at ';'. The names are UTF-8, without the spaces around them.
using LabelRows = std::vector<std::vector<std::string>>;

LabelRows read_label_file(const std::filesystem::path& path);

}  // namespace kiln
