// Reading whole files, and writing them atomically.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "kiln/file.h"

namespace kiln {

/// The contents of a file, in memory that starts on a cache line.
struct FileContents {
  std::shared_ptr<void> memory;
  std::string_view bytes;
};

/// Reads up to `limit` bytes. Fails, with the path, if the file is missing, unreadable, a folder or empty.
FileContents read_file(const std::filesystem::path& path, size_t limit = SIZE_MAX);

/// Writes `pieces` one after the other, creating missing folders. Readers see the old file or the whole new
/// one. A process that is killed on the way leaves nothing behind, or where the system gives no way to avoid
/// it, a hidden file that the next writer in that folder removes.
void write_file(const std::filesystem::path& path, std::span<const std::string_view> pieces);

/// $XDG_CACHE_HOME/tensorkiln, or its default. Empty if the user has no home.
std::filesystem::path cache_folder();

}  // namespace kiln
