// Which steps share a kernel. A back end may offer to do a chain of them at once, which spares launches and
// the tensors in between.
#pragma once

#include "engine/planner.h"

namespace kiln {

/// A step that could be part of a chain.
struct ChainLink {
  /// Null for a node that cannot.
  const Step* step = nullptr;
  /// The cost model's best for the step by itself.
  double microseconds = 0;
  /// Whether exactly one input of one node, and no output of the network, is its result.
  bool has_one_use = false;
};

struct Chain : OpenChoice {
  /// The positions of its parts among the links.
  std::vector<size_t> links;
};

/// Every chain that some tactic accepts, whether or not it pays. It is named after its last part.
std::vector<Chain> find_chains(std::span<const ChainLink> links, const Backend& backend);

/// Those that are pinned or save the most time, and share no part.
std::vector<Chain> select_chains(std::vector<Chain> chains, std::span<const ChainLink> links,
                                 const PinnedTactics& pinned);

/// Tells the parts of a chain where its operands have been placed.
void place_parts(Step& chain);

}  // namespace kiln
