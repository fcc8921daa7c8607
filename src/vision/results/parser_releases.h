// nvinfer's interface differs between releases, and a library does not say which one it was built for. So
// that is told from what the library returns.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>

#include "vision/results/parser_abi.h"

namespace kiln {

/// Reads the objects of DeepStream 4 (integer coordinates), 5 to 8 (floats) and 9.1 (floats and an angle).
class ObjectRecords {
 public:
  /// Fails, rather than guess, if the words can be read in more than one way.
  std::vector<nvinfer::Object> read(const std::vector<uint32_t>& words);

 private:
  std::optional<size_t> words_in_record_;
};

/// Frees a classifier's labels if, and only if, they are made for the caller. Freeing the parser's own would
/// end the process, and not freeing the others would fill the memory in days.
class LabelOwnership {
 public:
  explicit LabelOwnership(const std::filesystem::path& library);

  /// Call it once for each label, when its text has been copied.
  void release(char* label, const std::string& text);

 private:
  enum class Owner { kUnknown, kParser, kCaller };

  Owner owner_;
  /// While the owner is unknown: every label so far, and how many of them have each text.
  std::set<char*> held_;
  std::map<std::string, int> copies_;
};

}  // namespace kiln
