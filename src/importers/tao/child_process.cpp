#include "importers/tao/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <deque>
#include <system_error>

#include "base/error.h"

namespace kiln::tao {
namespace {

[[noreturn]] void fail_with_errno(std::string_view action, int number) {
  fail(Fault::kSystem, "cannot {}: {}", action, std::generic_category().message(number));
}

bool may_retry() { return errno == EINTR || errno == EAGAIN; }

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// A process whose standard input and output are one end of a socket pair: unlike a pipe, a socket can be
/// written without the risk of SIGPIPE.
class Child {
 public:
  Child(std::vector<std::string>& command, std::vector<std::string>& environment) {
    const std::vector<char*> arguments = null_terminated(command);
    const std::vector<char*> variables = null_terminated(environment);
    std::array<int, 2> ends = {};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      fail_with_errno("open a channel to a child process", errno);
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    const int error =
        ::posix_spawnp(&id_, arguments[0], &actions, nullptr, arguments.data(), variables.data());
    ::posix_spawn_file_actions_destroy(&actions);
    ::close(ends[1]);
    channel_ = ends[0];
    if (error == 0) return;
    ::close(channel_);
    fail_with_errno(fmt::format("start '{}'", command[0]), error);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (channel_ >= 0) finish();
  }

  /// Writes and reads by turns, so that neither side can wait on the other's full buffer.
  std::string exchange(std::deque<std::string_view> unsent) const {
    std::string output;
    std::vector<char> buffer(size_t{1} << 16);
    if (unsent.empty()) ::shutdown(channel_, SHUT_WR);
    while (true) {
      pollfd state = {channel_, static_cast<short>(unsent.empty() ? POLLIN : POLLIN | POLLOUT), 0};
      if (::poll(&state, 1, -1) < 0 && !may_retry()) fail_with_errno("wait for a child process", errno);
      if (!unsent.empty()) send_some(unsent);
      const ssize_t count = ::recv(channel_, buffer.data(), buffer.size(), MSG_DONTWAIT);
      if (count == 0 || (count < 0 && !may_retry())) return output;
      if (count > 0) output.append(buffer.data(), count);
    }
  }

  /// Waits for the process, and tells how it ended.
  std::string finish() {
    ::close(std::exchange(channel_, -1));
    int status = 0;
    while (::waitpid(id_, &status, 0) < 0) {
      if (errno != EINTR) return "ended";  // The host reaps its children itself.
    }
    if (WIFSIGNALED(status)) return fmt::format("was killed by signal {}", WTERMSIG(status));
    return fmt::format("exited with status {}", WEXITSTATUS(status));
  }

 private:
  void send_some(std::deque<std::string_view>& unsent) const {
    std::string_view& piece = unsent.front();
    const ssize_t count = ::send(channel_, piece.data(), piece.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0) {
      if (!may_retry()) unsent.clear();  // It has stopped reading, and its output may say why.
      return;
    }
    piece.remove_prefix(count);
    if (piece.empty()) unsent.pop_front();
    if (unsent.empty()) ::shutdown(channel_, SHUT_WR);
  }

  pid_t id_ = 0;
  int channel_ = -1;
};

}  // namespace

ChildResult run_child(std::vector<std::string> command, std::vector<std::string> environment,
                      std::span<const std::string_view> input) {
  Child child(command, environment);
  std::string output = child.exchange({input.begin(), input.end()});
  return {std::move(output), child.finish()};
}

}  // namespace kiln::tao
