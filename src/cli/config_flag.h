// --config, for the commands where an nvinfer config can stand in for other arguments.
#pragma once

#include <optional>

#include "cli/command.h"
#include "kiln/config.h"

namespace kiln::cli {

class ConfigFlag {
 public:
  Argument flag(std::string help);
  /// `argument`, which a config makes optional. If both are given, the command lets the argument win.
  Argument unless_given(Argument argument);
  /// `argument`, which a config settles, so that the two cannot be given together.
  Argument in_place_of(Argument argument);

  /// Nothing without --config. Fails if an argument is missing, or given along with the config that settles
  /// it, as the flags that have set `preprocessing` would be.
  std::optional<Config> load(const Preprocessing& preprocessing) const;
  const std::filesystem::path& path() const { return path_; }
  /// The config's. `key` is that of --key, which wins over the config's, or else the environment's.
  ModelFiles model_files(const Config& config, const std::string& key) const;

 private:
  bool was_given(const std::string& name) const;

  std::filesystem::path path_;
  std::vector<std::string> required_;
  std::vector<std::string> given_;
  std::vector<std::string> conflicts_;
};

}  // namespace kiln::cli
