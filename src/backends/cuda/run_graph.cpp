#include "backends/cuda/run_graph.h"

namespace kiln::cuda {

RunGraph::RunGraph(const Launcher& launcher, const Bindings& bindings, StreamHandle stream)
    : launcher_(launcher) {
  const Plan& plan = launcher.program().plan();
  const auto note_ports = [&](Launch launch, StreamHandle lane) {
    std::vector<std::pair<int, std::byte*>> addresses;
    for (const auto* operands : {&plan.steps[launch.step].inputs, &plan.steps[launch.step].outputs}) {
      for (const Operand& operand : *operands) {
        const Buffer::Kind kind =
            operand.buffer < 0 ? Buffer::Kind::kConstant : plan.buffers[operand.buffer].kind;
        if (kind == Buffer::Kind::kInput || kind == Buffer::Kind::kOutput)
          addresses.emplace_back(operand.buffer, bindings.buffers[operand.buffer]);
      }
    }
    if (!addresses.empty()) port_users_.push_back({launch, last_captured_node(lane), std::move(addresses)});
  };
  graph_ =
      launcher.program().gpu().capture(stream, [&] { launcher.launch_all(bindings, stream, note_ports); });
}

void RunGraph::rebind(const Bindings& bindings) {
  const auto is_current = [&](const auto& port) { return port.second == bindings.buffers[port.first]; };
  for (PortUser& user : port_users_) {
    if (std::ranges::all_of(user.addresses, is_current)) continue;
    launcher_.update(handle(), user.node, user.launch, bindings);
    for (auto& [buffer, address] : user.addresses) address = bindings.buffers[buffer];
  }
}

}  // namespace kiln::cuda
