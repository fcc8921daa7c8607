#include "backends/tactic.h"

namespace kiln {

Offer chain_offer(const Step& chain, double microseconds, std::span<const Offer> parts) {
  KILN_CHECK(parts.size() == chain.parts.size());
  Offer offer = {microseconds, {}, parts.back().output};
  for (size_t part = 0; part < parts.size(); ++part) {
    const std::vector<Need>& needs = parts[part].inputs;
    for (size_t i = 0; i < chain.parts[part].inputs.size(); ++i) {
      if (!chain.is_link(part, i)) offer.inputs.push_back(i < needs.size() ? needs[i] : Need());
    }
  }
  return offer;
}

}  // namespace kiln
