// Writing a file as the library writes its own.
#pragma once

#include <filesystem>
#include <string_view>

#include "kiln/error.h"

namespace kiln {

/// Creates missing folders. Readers see the old file or the whole new one, even if the process is killed.
KILN_API void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace kiln
