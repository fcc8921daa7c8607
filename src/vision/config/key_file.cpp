#include "vision/config/key_file.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "vision/config/syntaxes.h"
#include "vision/config/text_file.h"

namespace kiln {
namespace {

// Enough for a group for each of some thousand classes.
constexpr size_t kMaxConfigBytes = 1 << 20;
constexpr size_t kMaxGroups = 4096;

std::vector<KeyFile::Group> merge_repeated_groups(std::vector<KeyFile::Group> groups) {
  std::vector<KeyFile::Group> merged;
  std::map<std::string, size_t> positions;
  for (KeyFile::Group& group : groups) {
    const auto [position, is_new] = positions.emplace(group.name, merged.size());
    if (is_new) merged.push_back({group.name, group.line});
    std::ranges::move(group.entries, std::back_inserter(merged[position->second].entries));
  }
  return merged;
}

void drop_repeated_keys(KeyFile::Group& group, Remarks& remarks) {
  std::map<std::string_view, const KeyFile::Entry*> last;
  for (const KeyFile::Entry& entry : group.entries) last[entry.key] = &entry;
  std::vector<KeyFile::Entry> kept;
  for (const KeyFile::Entry& entry : group.entries) {
    const KeyFile::Entry& winner = *last[entry.key];
    if (&winner == &entry) {
      kept.push_back(entry);
    } else if (winner.value != entry.value) {
      remarks.warn(entry.line, "{} is ignored: line {} sets it again", excerpt(entry.key), winner.line);
    }
  }
  group.entries = std::move(kept);
}

}  // namespace

const KeyFile::Entry* KeyFile::Group::find(std::string_view key) const {
  const auto found = std::ranges::find(entries, key, &Entry::key);
  return found != entries.end() ? &*found : nullptr;
}

const KeyFile::Group* KeyFile::find(std::string_view name) const {
  const auto found = std::ranges::find(groups, name, &Group::name);
  return found != groups.end() ? &*found : nullptr;
}

KeyFile read_key_file(const std::filesystem::path& path, Remarks& remarks) {
  const std::string text = read_text_file(path);
  if (text.size() > kMaxConfigBytes)
    fail("{}: it is longer than the {} MiB that a config may have", path.string(), kMaxConfigBytes >> 20);

  KeyFile file;
  std::error_code error;
  file.folder = std::filesystem::canonical(path, error).parent_path();
  if (error) fail("{}: cannot find its folder: {}", path.string(), error.message());
  const std::string extension = lower_case(path.extension().string());
  file.is_yaml = extension == ".yml" || extension == ".yaml";
  file.groups = merge_repeated_groups(file.is_yaml ? parse_yaml(text, remarks) : parse_ini(text, remarks));
  if (file.groups.size() > kMaxGroups)
    fail("{}: it has {} groups, and the limit is {}", path.string(), file.groups.size(), kMaxGroups);
  for (KeyFile::Group& group : file.groups) drop_repeated_keys(group, remarks);
  return file;
}

}  // namespace kiln
