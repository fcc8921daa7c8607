// A config as groups of keys, whichever syntax it is written in.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "vision/config/remarks.h"

namespace kiln {

struct KeyFile {
  struct Entry {
    std::string key;
    /// Spelt as in a GLib key file: ';' separates items, and backslashes escape.
    std::string value;
    /// What follows the value on its line, from the blanks before a '#'. GLib takes it for part of the value.
    std::string comment;
    int line = 0;
  };

  struct Group {
    std::string name;
    int line = 0;
    /// In the file's order. Of a repeated key, only the last is here.
    std::vector<Entry> entries;

    /// Null if there is none.
    const Entry* find(std::string_view key) const;
  };

  /// Where relative paths start: the file's folder, once symbolic links are followed.
  std::filesystem::path folder;
  bool is_yaml = false;
  /// In the file's order. Repeated groups are merged.
  std::vector<Group> groups;

  /// Null if there is none.
  const Group* find(std::string_view name) const;
};

/// Reads YAML if the name ends in .yml or .yaml, else INI. Fails only if the file cannot be read as text, or
/// is too large; faults of syntax go to `remarks`, and the rest of the file is returned.
KeyFile read_key_file(const std::filesystem::path& path, Remarks& remarks);

}  // namespace kiln
