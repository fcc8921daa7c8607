// The config files of DeepStream's nvinfer. docs/deepstream.md says what they mean here.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "kiln/build.h"
#include "kiln/data.h"

namespace kiln {

struct InferConfig;

/// A model, how to build it and feed it, and how to read its outputs. It is immutable and cheap to copy.
class KILN_API Config {
 public:
  /// Reads YAML if the name ends in .yml or .yaml, else a key file. Fails with every error and its line, and
  /// logs each key that has no effect. It opens no file that the config names.
  static Config load(const std::filesystem::path& path);

  /// Absolute paths; empty if the config names only an engine.
  const ModelFiles& model_files() const;
  /// For calibrating: the precision is the one asked for, and there is no table. It reads the model.
  BuildOptions build_options() const;
  /// DeepStream 4's scale of 1 for a Darknet model is given as 1/255, with a note.
  Preprocessing preprocessing() const;

 private:
  explicit Config(std::shared_ptr<const InferConfig> settings);

  friend const InferConfig& settings_of(const Config& config);
  std::shared_ptr<const InferConfig> settings_;
};

/// Loads the config's engine if one was built from the same files and settings, or else builds and keeps it.
/// `device` is as in BuildOptions; the empty one is the config's own.
KILN_API Engine obtain_engine(const Config& config, const std::string& device = {});

struct EngineUpdate {
  Engine engine;
  std::filesystem::path file;
  /// False if the file was up to date.
  bool was_built = false;
};

/// Prepares the file that obtain_engine() will load, or else `file`. Unlike that, it also rebuilds an engine
/// that is for another device or release, or a larger batch. It overwrites nothing but an engine, and fails
/// if a file of the model is missing.
KILN_API EngineUpdate update_engine(const Config& config, const std::string& device = {},
                                    const std::filesystem::path& file = {});

struct ConfigReport {
  struct Setting {
    std::string group;
    std::string key;
    /// As it takes effect, which may not be as it is written. A secret is not shown.
    std::string value;
    /// What a code stands for, such as "FP16".
    std::string meaning;
    /// The line that sets it, from 1; 0 for a default.
    int line = 0;
  };

  enum class Severity {
    kNote,     ///< Nothing is lost, as with a key that only TensorRT needs.
    kWarning,  ///< Something that the file asks for is not done.
    kError,    ///< The config cannot be used.
  };

  struct Remark {
    Severity severity = Severity::kNote;
    /// From 1; 0 if it is about the whole file.
    int line = 0;
    std::string message;
  };

  std::vector<Setting> settings;
  /// In the order of their lines.
  std::vector<Remark> remarks;
};

enum class ConfigChecks {
  kSyntax,
  kSyntaxAndFiles,  ///< Also whether the files that it needs can be read.
};

/// What a config means and what is wrong with it. Fails only if the file itself cannot be read.
KILN_API ConfigReport check_config(const std::filesystem::path& path,
                                   ConfigChecks checks = ConfigChecks::kSyntaxAndFiles);

}  // namespace kiln
