#include "vision/config/fields.h"

#include <fmt/ranges.h>

#include "base/error.h"
#include "vision/config/text_file.h"

namespace kiln {
namespace {

template <class Target>
std::function<Field::Shown()> shows(const Target& target) {
  return [&target] { return Field::Shown{fmt::format("{}", target)}; };
}

template <class Target>
std::function<Field::Shown()> shows(const std::optional<Target>& target) {
  return [&target] { return Field::Shown{target ? fmt::format("{}", *target) : ""}; };
}

template <class Target>
std::function<Field::Shown()> shows_list(const Target& target) {
  return [&target] { return Field::Shown{fmt::format("{}", fmt::join(target, ";"))}; };
}

bool is_off(const ConfigValue& value) {
  const std::string text = lower_case(value.text());
  return text == "0" || text == "false";
}

}  // namespace

Field flag_field(bool& target) {
  return {[&target](const ConfigValue& value) { target = value.flag(); },
          [&target] { return Field::Shown{target ? "1" : "0"}; }};
}

Field integer_field(int& target, int least, int most) {
  return {[=, &target](const ConfigValue& value) { target = value.integer(least, most); }, shows(target)};
}

Field integer_field(std::optional<int>& target) {
  return {[&target](const ConfigValue& value) { target = value.integer(0); }, shows(target)};
}

Field integers_field(std::set<int>& target) {
  return {[&target](const ConfigValue& value) {
            for (const ConfigValue& item : value.items()) target.insert(item.integer(0));
          },
          shows_list(target)};
}

Field number_field(float& target, double most) {
  return {[=, &target](const ConfigValue& value) { target = static_cast<float>(value.number(0, most)); },
          shows(target)};
}

Field number_field(std::optional<double>& target, double least, double most) {
  return {[=, &target](const ConfigValue& value) { target = value.number(least, most); }, shows(target)};
}

Field numbers_field(std::vector<double>& target) {
  return {[&target](const ConfigValue& value) {
            std::vector<double> numbers;
            for (const ConfigValue& item : value.items()) numbers.push_back(item.number());
            target = std::move(numbers);
          },
          shows_list(target)};
}

Field text_field(std::string& target) {
  return {[&target](const ConfigValue& value) { target = value.text(); }, shows(target)};
}

Field texts_field(std::vector<std::string>& target) {
  return {[&target](const ConfigValue& value) {
            for (const ConfigValue& item : value.items()) target.push_back(item.text());
            std::erase(target, "");
          },
          shows_list(target)};
}

Field secret_field(std::string& target) {
  return {[&target](const ConfigValue& value) { target = value.secret(); },
          [&target] {
            return Field::Shown{target.empty() ? "" : "***", "not shown"};
          }};
}

Field path_field(std::filesystem::path& target) {
  return {[&target](const ConfigValue& value) { target = value.path(); },
          [&target] { return Field::Shown{target.string()}; }};
}

Field needless_field(std::string_view reason) {
  return {[=](const ConfigValue& value) {
    value.remark(Severity::kNote, fmt::format("is ignored: {}", reason));
  }};
}

Field unsupported_field(std::string_view consequence) {
  return {[=](const ConfigValue& value) {
    if (!is_off(value)) value.remark(Severity::kWarning, fmt::format("is not supported: {}", consequence));
  }};
}

size_t choose(const ConfigValue& value, const std::vector<Choice>& choices) {
  std::vector<std::string> names;
  for (const Choice& choice : choices) names.push_back(fmt::format("{} ({})", choice.number, choice.meaning));
  try {
    const auto found = std::ranges::find(choices, value.integer(), &Choice::number);
    if (found != choices.end()) return found - choices.begin();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the choices say more than "a whole number".
  }
  fail("expected {} or {}, not {}", fmt::join(names.begin(), names.end() - 1, ", "), names.back(),
       excerpt(value.text()));
}

}  // namespace kiln
