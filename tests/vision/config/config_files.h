// Configs that a test writes, and what is said about them.
#pragma once

#include <fmt/core.h>

#include "support/support.h"
#include "vision/config/infer_config.h"

namespace kiln::test {

class ConfigFiles : public ::testing::Test {
 protected:
  using Severity = ConfigReport::Severity;

  InferConfig read(std::string_view text, const std::string& name = "config.txt") const {
    return read_infer_config(folder_.write(name, text));
  }

  /// `lines` start on line 2.
  InferConfig read_properties(const std::string& lines) const { return read("[property]\n" + lines); }

  ConfigReport check(std::string_view text, const std::string& name = "config.txt",
                     ConfigChecks checks = ConfigChecks::kSyntax) const {
    return check_config(folder_.write(name, text), checks);
  }

  /// A path in the folder, as a config gives it.
  std::filesystem::path here(const std::string& name) const {
    return std::filesystem::canonical(folder_.path()) / name;
  }

  static ::testing::AssertionResult says(const ConfigReport& report, Severity severity, int line,
                                         std::string_view part) {
    std::string all;
    for (const ConfigReport::Remark& remark : report.remarks) {
      if (remark.severity == severity && remark.line == line &&
          remark.message.find(part) != std::string::npos)
        return ::testing::AssertionSuccess() << remark.message;
      all += fmt::format("\n{}, line {}: {}", static_cast<int>(remark.severity), remark.line, remark.message);
    }
    return ::testing::AssertionFailure() << "the remarks are:" << all;
  }

  static int errors_in(const ConfigReport& report) {
    int count = 0;
    for (const ConfigReport::Remark& remark : report.remarks) count += remark.severity == Severity::kError;
    return count;
  }

  const TemporaryFolder folder_;
  CapturedLog log_;
};

}  // namespace kiln::test
