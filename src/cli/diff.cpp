#include "cli/command.h"

namespace kiln::cli {
namespace {
class Placeholder : public Command {
  Usage usage() override { return {"diff", "diff"}; }
  ExitStatus run() override { return kFailure; }
};
}  // namespace
std::unique_ptr<Command> make_diff_command() { return std::make_unique<Placeholder>(); }
}  // namespace kiln::cli
