// A key's text as a number, a flag, a name, a path or a list.
#pragma once

#include <limits>

#include "vision/config/key_file.h"

namespace kiln {

/// Reads as GLib does, and more leniently. Each reading fails with what it expected and found.
class ConfigValue {
 public:
  ConfigValue(const KeyFile& file, KeyFile::Entry entry, Remarks& remarks)
      : file_(&file), entry_(std::move(entry)), remarks_(&remarks) {}

  int integer(int least = std::numeric_limits<int>::min(), int most = std::numeric_limits<int>::max()) const;
  /// Within the range of a float.
  double number(double least = std::numeric_limits<float>::lowest(),
                double most = std::numeric_limits<float>::max()) const;
  bool flag() const;
  std::string text() const;
  /// As text(), but no message shows any of it.
  std::string secret() const;
  /// Absolute, or empty for an empty value. A relative one starts at the config's folder, or at `tried_first`
  /// if the file is there.
  std::filesystem::path path(const std::filesystem::path& tried_first = {}) const;
  std::vector<ConfigValue> items() const;

  /// Remarks on the value's line, after the name of its key.
  void remark(Severity severity, std::string_view message) const;

 private:
  const KeyFile* file_;
  KeyFile::Entry entry_;
  Remarks* remarks_;
};

}  // namespace kiln
