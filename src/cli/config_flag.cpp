#include "cli/config_flag.h"

#include <algorithm>
#include <utility>

#include "cli/arguments.h"
#include "cli/console.h"

namespace kiln::cli {

Argument ConfigFlag::flag(std::string help) {
  return {"--config", "CONFIG", std::move(help), read_path(path_)};
}

Argument ConfigFlag::unless_given(Argument argument) {
  if (std::exchange(argument.required, false)) required_.push_back(argument.name);
  return recorded(std::move(argument), given_);
}

Argument ConfigFlag::in_place_of(Argument argument) {
  return recorded(unless_given(std::move(argument)), conflicts_);
}

std::optional<Config> ConfigFlag::load(const Preprocessing& preprocessing) const {
  if (path_.empty()) {
    for (const std::string& name : required_) {
      if (!was_given(name)) fail(Fault::kCaller, "{} is required, unless --config is given", name);
    }
    return std::nullopt;
  }
  if (!conflicts_.empty() || preprocessing != Preprocessing()) {
    fail(Fault::kCaller, "{} cannot be given with --config; set it in {}",
         conflicts_.empty() ? "pre-processing" : conflicts_[0], path_.string());
  }
  return Config::load(path_);
}

ModelFiles ConfigFlag::model_files(const Config& config, const std::string& key) const {
  ModelFiles files = config.model_files();
  if (files.key.empty() || was_given("--key")) files.key = key;
  return files;
}

bool ConfigFlag::was_given(const std::string& name) const {
  return std::ranges::find(given_, name) != given_.end();
}

}  // namespace kiln::cli
