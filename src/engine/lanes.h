// Lets branches of a network that leave the device partly idle run side by side.
#pragma once

#include "backends/backend.h"

namespace kiln {

/// Sets Plan::lanes, Step::lane and Step::waits_for. The critical path keeps lane 0, and so does every step
/// that uses the workspace.
void assign_lanes(Plan& plan, const Backend& backend);
/// Undoes that.
void use_one_lane(Plan& plan);

/// A step's place in one of the orders in which the steps can run. Whatever comes after `last_beside` in that
/// order starts only when the step has ended.
struct Turn {
  size_t position = 0;
  size_t last_beside = 0;
};

/// By step, in the order in which they are expected to start.
std::vector<Turn> find_turns(const Plan& plan);

}  // namespace kiln
