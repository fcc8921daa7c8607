// kiln check: what a config means, and what is wrong with it.
#include <algorithm>

#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/results.h"
#include "cli/text.h"
#include "kiln/config.h"

namespace kiln::cli {
namespace {

using Severity = ConfigReport::Severity;

std::string_view name_of(Severity severity) {
  return severity == Severity::kError ? "error" : severity == Severity::kWarning ? "warning" : "note";
}

int64_t count(const ConfigReport& report, Severity severity) {
  return std::ranges::count(report.remarks, severity, &ConfigReport::Remark::severity);
}

Json json_of(const ConfigReport& report) {
  const auto line_or_null = [](int line) { return line > 0 ? Json(line) : Json(); };
  Json settings = Json::array();
  for (const auto& [group, key, value, meaning, line] : report.settings)
    settings.push_back({{"group", group}, {"key", key}, {"value", value}, {"line", line_or_null(line)}});
  Json remarks = Json::array();
  for (const auto& [severity, line, message] : report.remarks)
    remarks.push_back({{"severity", name_of(severity)}, {"line", line_or_null(line)}, {"message", message}});
  return {{"ok", count(report, Severity::kError) == 0}, {"settings", settings}, {"remarks", remarks}};
}

/// A table for each group.
std::string settings_text(const std::vector<ConfigReport::Setting>& settings) {
  std::string text;
  for (auto setting = settings.begin(); setting != settings.end();) {
    const std::string& group = setting->group;
    Table table({{"[" + group + "]"}, {"Line", Table::kRight}, {"Value"}});
    for (; setting != settings.end() && setting->group == group; ++setting) {
      table.add_row({setting->key, setting->line > 0 ? std::to_string(setting->line) : "-",
                     setting->value + (setting->meaning.empty() ? "" : " (" + setting->meaning + ")")});
    }
    text += table.to_string() + '\n';
  }
  return text;
}

/// As compilers write them, so that an editor can jump to the line.
std::string remarks_text(const std::string& file, const ConfigReport& report) {
  std::string text;
  for (const auto& [severity, line, message] : report.remarks) {
    const std::string place = line > 0 ? fmt::format("{}:{}", file, line) : file;
    text += printable(fmt::format("{}: {}: {}", place, name_of(severity), message)) + '\n';
  }
  return text;
}

class CheckCommand : public Command {
 public:
  Usage usage() override {
    return {
        "check",
        "Show what an nvinfer config means, and what is wrong with it",
        {{"CONFIG", "", "An nvinfer config, as a key file or YAML", read_path(config_), true},
         {"--syntax-only", "", "Do not look for the files that it names", read_switch(is_syntax_only_)},
         json_flag(json_)},
        {"kiln check config_infer_primary.txt", "kiln check config_infer_primary.yml --syntax-only --json"}};
  }

  ExitStatus run() override {
    const ConfigReport found =
        check_config(config_, is_syntax_only_ ? ConfigChecks::kSyntax : ConfigChecks::kSyntaxAndFiles);
    const int64_t errors = count(found, Severity::kError);
    if (json_) {
      print_json(json_of(found));
    } else {
      print(settings_text(found.settings) + remarks_text(config_.string(), found) +
            fmt::format("{}, {}\n", plural(errors, "error"),
                        plural(count(found, Severity::kWarning), "warning")));
    }
    if (errors == 0) return kSuccess;
    // For whoever keeps only standard error, as with every other failure.
    const auto first = std::ranges::find(found.remarks, Severity::kError, &ConfigReport::Remark::severity);
    fail(Fault::kInput, "{}{}: {}{}", config_.string(),
         first->line > 0 ? fmt::format(":{}", first->line) : "", first->message,
         errors > 1 ? fmt::format(" (and {})", plural(errors - 1, "more error")) : "");
  }

 private:
  std::filesystem::path config_;
  bool is_syntax_only_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_check_command() { return std::make_unique<CheckCommand>(); }

}  // namespace kiln::cli
