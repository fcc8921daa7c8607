// Telling what a file is when it is not the model or the weights that it was given as.
#pragma once

#include <filesystem>
#include <string_view>

namespace kiln {

/// Such as "a PNG image", with advice where there is any. Empty if it is hard to tell.
std::string_view guess_file_kind(const std::filesystem::path& path, std::string_view bytes);

}  // namespace kiln
