#include "engine/chains.h"

#include <ranges>
#include <unordered_map>

namespace kiln {
namespace {

constexpr size_t kMostParts = 4;

Step join(std::span<const ChainLink> links, const std::vector<size_t>& positions) {
  const Step& last = *links[positions.back()].step;
  Step chain = {last.name, last.op, {}, last.outputs, last.max_batch};
  for (const size_t position : positions) {
    const Step& part = chain.parts.emplace_back(*links[position].step);
    for (size_t i = 0; i < part.inputs.size(); ++i) {
      if (!chain.is_link(chain.parts.size() - 1, i)) chain.inputs.push_back(part.inputs[i]);
    }
    for (const std::string& layer : part.source_layers) {
      if (std::ranges::count(chain.source_layers, layer) == 0) chain.source_layers.push_back(layer);
    }
  }
  return chain;
}

/// A pin on the last part that names another tactic rules a chain out, and so does any pin on another part.
std::optional<std::pair<bool, double>> priority_of(const Chain& chain, std::span<const ChainLink> links,
                                                   const PinnedTactics& pinned) {
  const auto pin = pinned.find(chain.step.name);
  const bool is_pinned = pin != pinned.end();
  if (is_pinned && std::ranges::count(chain.offers, pin->second, &Offer::tactic) == 0) return std::nullopt;
  double saving = -std::ranges::min(chain.offers, {}, &Offer::microseconds).microseconds;
  for (const size_t link : chain.links) {
    if (link != chain.links.back() && pinned.contains(links[link].step->name)) return std::nullopt;
    saving += links[link].microseconds;
  }
  if (!is_pinned && saving <= 0) return std::nullopt;
  return {{is_pinned, saving}};
}

}  // namespace

std::vector<Chain> find_chains(std::span<const ChainLink> links, const Backend& backend) {
  std::vector<Chain> chains;
  std::unordered_map<ValueId, size_t> producers;
  for (size_t last = 0; last < links.size(); ++last) {
    if (links[last].step == nullptr) continue;
    for (std::vector<std::vector<size_t>> pending = {{last}}; !pending.empty();) {
      const std::vector<size_t> tail = std::move(pending.back());
      pending.pop_back();
      for (const Operand& input : links[tail.front()].step->inputs) {
        const auto producer = producers.find(input.value);
        if (producer == producers.end()) continue;
        std::vector<size_t> longer = tail;
        longer.insert(longer.begin(), producer->second);
        Step step = join(links, longer);
        if (std::vector<Offer> offers = backend.offers(step); !offers.empty())
          chains.push_back({{std::move(step), std::move(offers)}, longer});
        if (longer.size() < kMostParts) pending.push_back(std::move(longer));
      }
    }
    if (links[last].has_one_use) producers[links[last].step->outputs[0].value] = last;
  }
  return chains;
}

std::vector<Chain> select_chains(std::vector<Chain> chains, std::span<const ChainLink> links,
                                 const PinnedTactics& pinned) {
  std::multimap<std::pair<bool, double>, Chain*, std::greater<>> ranking;
  for (Chain& chain : chains) {
    if (const auto priority = priority_of(chain, links, pinned)) ranking.emplace(*priority, &chain);
  }
  std::vector<bool> is_taken(links.size());
  std::vector<Chain> selected;
  for (Chain* chain : std::views::values(ranking)) {
    if (std::ranges::any_of(chain->links, [&](size_t link) { return is_taken[link]; })) continue;
    for (const size_t link : chain->links) is_taken[link] = true;
    selected.push_back(std::move(*chain));
  }
  return selected;
}

void place_parts(Step& chain) {
  if (chain.parts.empty()) return;
  auto placed = chain.inputs.begin();
  for (size_t part = 0; part < chain.parts.size(); ++part) {
    for (size_t i = 0; i < chain.parts[part].inputs.size(); ++i) {
      if (!chain.is_link(part, i)) chain.parts[part].inputs[i] = *placed++;
    }
  }
  chain.parts.back().outputs = chain.outputs;
}

}  // namespace kiln
