// From the paths that the user gave to the files that hold samples.
#pragma once

#include <filesystem>
#include <vector>

namespace kiln {

/// Either there are only arrays, or there are none.
struct SourceFiles {
  std::vector<std::filesystem::path> pictures;
  std::vector<std::filesystem::path> videos;
  std::vector<std::filesystem::path> arrays;
};

/// In the order of `paths`, and by name within a folder. Videos in folders are left out.
SourceFiles list_source_files(const std::vector<std::filesystem::path>& paths);

}  // namespace kiln
