// Where results are written: checks before the work, and names that do not collide.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace kiln::cli {

/// Fails unless a file could be written at `path`, with its folders created, and without replacing one of the
/// command's `inputs`. Changes nothing.
void require_writable_file(const std::filesystem::path& path,
                           const std::vector<std::filesystem::path>& inputs = {});

/// Hands out the paths of files to write in one folder, no two alike.
class OutputFolder {
 public:
  /// Fails unless files could be written there.
  explicit OutputFolder(std::filesystem::path folder);

  /// Keeps claim() from returning a path that leads to `file`.
  void protect(const std::filesystem::path& file);

  /// FOLDER/STEM.EXT, or if that is taken or protected, FOLDER/STEM-2.EXT and so on.
  std::filesystem::path claim(const std::string& stem, const std::string& extension);

 private:
  std::filesystem::path folder_;
  std::set<std::filesystem::path> taken_;
};

}  // namespace kiln::cli
