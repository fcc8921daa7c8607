// Variables that keys set: how each kind is read, and how it is shown.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <set>

#include "vision/config/value.h"

namespace kiln {

/// It refers to its variable, and so shows the value that takes effect even if a rule changed it later.
struct Field {
  struct Shown {
    /// Empty if there is nothing to show.
    std::string value;
    std::string meaning;
  };

  std::function<void(const ConfigValue& value)> read;
  std::function<Shown()> show = [] { return Shown(); };
};

Field flag_field(bool& target);
Field integer_field(int& target, int least = 0, int most = std::numeric_limits<int>::max());
/// From 0 up.
Field integer_field(std::optional<int>& target);
Field integers_field(std::set<int>& target);
Field number_field(float& target, double most = std::numeric_limits<float>::max());
Field number_field(std::optional<double>& target, double least, double most);
Field numbers_field(std::vector<double>& target);
Field text_field(std::string& target);
Field texts_field(std::vector<std::string>& target);
Field secret_field(std::string& target);
Field path_field(std::filesystem::path& target);

/// For a key that has nothing to do here.
Field needless_field(std::string_view reason);
/// For a key whose work is not done here. It warns, unless the value is 0 or false.
Field unsupported_field(std::string_view consequence);

struct Choice {
  int number;
  std::string_view meaning;
};

/// The position of the value's number among `choices`. Fails, with all of them, on any other.
size_t choose(const ConfigValue& value, const std::vector<Choice>& choices);

/// Each choice stands for the value in the same position.
template <class Target>
Field choice_field(Target& target, const std::vector<Choice>& choices,
                   const std::type_identity_t<std::vector<Target>>& values) {
  return {
      [=, &target](const ConfigValue& value) { target = values[choose(value, choices)]; },
      [=, &target] {
        const size_t position = std::find(values.begin(), values.end(), target) - values.begin();
        if (position == values.size()) return Field::Shown();
        return Field::Shown{std::to_string(choices[position].number), std::string(choices[position].meaning)};
      }};
}

}  // namespace kiln
