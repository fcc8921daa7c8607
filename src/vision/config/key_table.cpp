#include "vision/config/key_table.h"

#include "vision/config/spelling.h"
#include "vision/config/text_file.h"

namespace kiln {

std::vector<std::string_view> KeyTable::names() const {
  std::vector<std::string_view> names;
  for (const Key& key : keys_) names.push_back(key.name);
  return names;
}

void KeyTable::read(const KeyFile& file, const KeyFile::Group& group, const OtherGroup& other,
                    Remarks& remarks) {
  constexpr size_t kMostAdvised = 1000;  // Advice takes time, and nobody reads that far.
  for (const KeyFile::Entry& entry : group.entries) {
    const auto key = std::ranges::find(keys_, entry.key, &Key::name);
    if (key != keys_.end()) {
      read_entry(*key, file, group, entry, remarks);
    } else {
      remarks.warn(entry.line, "unknown key {} is ignored{}", excerpt(entry.key),
                   remarks.count() < kMostAdvised ? advice_on(entry.key, other) : "");
    }
  }
}

void KeyTable::read_entry(const Key& key, const KeyFile& file, const KeyFile::Group& group,
                          const KeyFile::Entry& entry, Remarks& remarks) {
  const bool is_current = key.age == Key::Age::kCurrent;
  if (!is_current && file.is_yaml)
    return remarks.warn(entry.line, "'{}' is ignored in YAML, as nvinfer does: use '{}'", key.name,
                        key.successor);
  if (const KeyFile::Entry* successor =
          key.age == Key::Age::kSuperseded ? group.find(key.successor) : nullptr)
    return remarks.note(entry.line, "'{}' is ignored: line {} has '{}'", key.name, successor->line,
                        key.successor);

  try {
    key.field.read(ConfigValue(file, entry, remarks));
  } catch (const Error& error) {
    return remarks.error(entry.line, "'{}': {}", key.name, error.what());
  }
  Origin& origin = lines_[is_current ? key.name : key.successor];
  if (origin.line > 0)
    remarks.warn(origin.line, "'{}' is ignored: line {} has '{}'", origin.name_used, entry.line, key.name);
  origin = {entry.line, key.name};
}

std::string KeyTable::advice_on(std::string_view name, const OtherGroup& other) const {
  std::vector<std::string_view> known = names();
  known.insert(known.end(), other.keys.begin(), other.keys.end());
  const std::string_view nearest = nearest_name(name, known);
  if (nearest.empty()) return "";
  if (nearest == name) return fmt::format(": it belongs in [{}]", other.name);
  const bool has_strayed = std::ranges::find(other.keys, nearest) != other.keys.end();
  return fmt::format("{}; did you mean '{}'{}?",
                     lower_case(nearest) == lower_case(name) ? ": case matters" : "", nearest,
                     has_strayed ? fmt::format(" in [{}]", other.name) : "");
}

int KeyTable::line_of(std::string_view name) const {
  const auto found = lines_.find(name);
  return found != lines_.end() ? found->second.line : 0;
}

void KeyTable::remark_on_idle_keys(Remarks& remarks) const {
  for (const Key& key : keys_) {
    const auto origin = lines_.find(key.name);
    if (origin == lines_.end() || key.scope.holds()) continue;
    remarks.note(origin->second.line, "'{}' has no effect: {}", origin->second.name_used,
                 key.scope.otherwise);
  }
}

std::vector<ConfigReport::Setting> KeyTable::settings(const std::string& group) const {
  std::vector<ConfigReport::Setting> settings;
  for (const Key& key : keys_) {
    if (key.age != Key::Age::kCurrent || !key.scope.holds()) continue;
    auto [value, meaning] = key.field.show();
    if (value.empty()) continue;
    settings.push_back(
        {group, std::string(key.name), std::move(value), std::move(meaning), line_of(key.name)});
  }
  return settings;
}

}  // namespace kiln
