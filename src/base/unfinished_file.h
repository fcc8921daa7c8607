#pragma once

#include <filesystem>
#include <memory>

namespace kiln {

/// As write_file(), for contents that arrive over time. Until finish(), they are in a hidden file, which the
/// destructor and discard_unfinished_files() remove.
class UnfinishedFile {
 public:
  explicit UnfinishedFile(const std::filesystem::path& path);
  ~UnfinishedFile();

  /// Open for writing and seeking.
  int descriptor() const;
  void finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln
