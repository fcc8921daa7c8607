// YAML with a map of keys for each group.
#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/yaml.h>

#include <optional>

#include "base/limits.h"
#include "vision/config/syntaxes.h"
#include "vision/config/text_file.h"

namespace kiln {
namespace {

int line_of(const YAML::Node& node) { return node.Mark().line + 1; }

std::string escape(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char letter : text) {
    if (special.find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

/// Aliases share their nodes, so a document takes little memory until it is copied out. Nothing below a list
/// is visited, and what is copied is counted.
class GroupCopier {
 public:
  explicit GroupCopier(Remarks& remarks) : remarks_(remarks) {}

  std::vector<KeyFile::Group> copy(const YAML::Node& root) {
    std::vector<KeyFile::Group> groups;
    for (const auto& member : root) {
      KeyFile::Group group = {text_of(member.first), line_of(member.first)};
      if (member.second.IsMap()) {
        for (const auto& entry : member.second) add_entry(entry.first, entry.second, group);
      } else if (!member.second.IsNull()) {
        remarks_.warn(group.line,
                      "{} is ignored: it is not a group with `key: value` lines indented under it",
                      excerpt(group.name));
        continue;
      }
      groups.push_back(std::move(group));
    }
    return groups;
  }

 private:
  const std::string& text_of(const YAML::Node& node) {
    constexpr int64_t kCostOfNode = 64;
    bytes_ += kCostOfNode + std::ssize(node.Scalar());
    if (bytes_ > kMaxTextBytes) throw YAML::Exception(node.Mark(), "its aliases stand for too much text");
    return node.Scalar();
  }

  /// Nothing for a map, or a list of anything but plain values.
  std::optional<std::string> value_of(const YAML::Node& node) {
    if (node.IsMap()) return std::nullopt;
    if (!node.IsSequence()) return escape(trim_blanks(text_of(node)), "\\");
    std::string items;
    for (const YAML::Node& item : node) {
      if (!item.IsScalar()) return std::nullopt;
      items += escape(text_of(item), "\\;") + ';';
    }
    return items;
  }

  void add_entry(const YAML::Node& key, const YAML::Node& node, KeyFile::Group& group) {
    const std::string& name = text_of(key);
    if (std::optional<std::string> value = value_of(node)) {
      group.entries.push_back({name, std::move(*value), "", line_of(key)});
    } else {
      remarks_.warn(line_of(key), "{} is ignored: it holds more than plain values; is it indented as meant?",
                    excerpt(name));
    }
  }

  Remarks& remarks_;
  int64_t bytes_ = 0;
};

std::string_view advice_on(std::string_view text) {
  for (const std::string_view line : split_at(text, '\n')) {
    if (line.starts_with('[')) return "; the name of a file with [groups] must not end in .yml or .yaml";
    if (line.find_first_not_of(' ') < line.size() && line[line.find_first_not_of(' ')] == '\t')
      return "; YAML is indented with spaces, not tabs";
    if (line.starts_with("```")) return "; remove the ``` lines of Markdown";
  }
  const bool has_no_break_space = text.find("\xC2\xA0") != std::string_view::npos;
  return has_no_break_space ? "; it has no-break spaces, which YAML takes for letters" : "";
}

}  // namespace

std::vector<KeyFile::Group> parse_yaml(const std::string& text, Remarks& remarks) {
  try {
    const YAML::Node root = YAML::Load(text);
    if (root.IsMap() || root.IsNull()) return GroupCopier(remarks).copy(root);
    remarks.error(line_of(root), "expected YAML groups, such as `property:`{}", advice_on(text));
  } catch (const YAML::DeepRecursion& error) {
    remarks.error(error.mark.line + 1, "bad YAML: it is nested too deeply");
  } catch (const YAML::Exception& error) {
    remarks.error(error.mark.line + 1, "bad YAML: {}{}", error.msg, advice_on(text));
  }
  return {};
}

}  // namespace kiln
