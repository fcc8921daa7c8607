// Reading a group by a table of its keys.
#pragma once

#include <map>

#include "vision/config/fields.h"

namespace kiln {

/// When a key matters. It is asked once the whole config is read.
struct KeyScope {
  std::function<bool()> holds = [] { return true; };
  /// Follows "has no effect: ".
  std::string_view otherwise;
};

struct Key {
  enum class Age {
    kCurrent,
    kOlderName,   ///< Of it and its successor, the later line wins.
    kSuperseded,  ///< It is not read if its successor is in the group.
  };

  std::string_view name;
  Field field;
  KeyScope scope;
  /// YAML has only current keys.
  Age age = Age::kCurrent;
  std::string_view successor;
};

/// The keys of a kind of group that is not the one being read, for a key that has strayed.
struct OtherGroup {
  std::string_view name;
  std::vector<std::string_view> keys;
};

class KeyTable {
 public:
  explicit KeyTable(std::vector<Key> keys) : keys_(std::move(keys)) {}

  std::vector<std::string_view> names() const;

  /// Sets the fields in the file's order. Remarks on each bad value and unknown key, and goes on.
  void read(const KeyFile& file, const KeyFile::Group& group, const OtherGroup& other, Remarks& remarks);

  /// The line that set the key, under any of its names; 0 if none did.
  int line_of(std::string_view name) const;
  /// For a key whose value a rule has replaced.
  void forget(std::string_view name) { lines_.erase(name); }

  /// Notes each key that is set but out of its scope.
  void remark_on_idle_keys(Remarks& remarks) const;
  /// Those that are in their scope and have a value, in the table's order.
  std::vector<ConfigReport::Setting> settings(const std::string& group) const;

 private:
  struct Origin {
    int line;
    std::string_view name_used;
  };

  void read_entry(const Key& key, const KeyFile& file, const KeyFile::Group& group,
                  const KeyFile::Entry& entry, Remarks& remarks);
  std::string advice_on(std::string_view name, const OtherGroup& other) const;

  std::vector<Key> keys_;
  /// By current name.
  std::map<std::string_view, Origin> lines_;
};

}  // namespace kiln
