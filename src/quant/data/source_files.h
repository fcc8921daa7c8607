// From the paths that the user gave to the files that hold samples.
#pragma once

#include <filesystem>
#include <vector>

namespace kiln {

/// One of the two lists is empty.
struct SourceFiles {
  std::vector<std::filesystem::path> pictures;
  std::vector<std::filesystem::path> arrays;
};

/// In the order of `paths`, and by name within a folder. Fails on a video, and on a mixture of the two kinds.
SourceFiles list_source_files(const std::vector<std::filesystem::path>& paths);

}  // namespace kiln
