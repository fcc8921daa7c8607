// Finding the files that hold data.
#pragma once

#include <string>
#include <string_view>

#include "kiln/image.h"

namespace kiln {

/// With its dot.
std::string lower_case_extension(const std::filesystem::path& path);

/// As list_images(), for the files that `is_wanted`; messages call those `extensions`.
std::vector<std::filesystem::path> list_files(const std::filesystem::path& path,
                                              bool (*is_wanted)(const std::filesystem::path&),
                                              std::string_view extensions);

}  // namespace kiln
