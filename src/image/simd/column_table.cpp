#include "image/simd/column_table.h"

#include <algorithm>

#include "base/shape.h"

namespace kiln {
namespace {

constexpr int kLaneBytes = 4;
constexpr int kLanesInBlock = ColumnTable::kWindowBytes / kLaneBytes;
/// A shuffle gives zero for an index with its high bit set.
constexpr auto kClearUpperBytes = static_cast<int32_t>(0x80808000U);

}  // namespace

void ColumnTable::update(const Taps& taps, const PlaneFormat& plane, int row_bytes, int lanes) {
  const Key key = {taps.mapping, plane.pixel_bytes, row_bytes};
  if (key == key_) return;
  key_ = {};
  components = plane.components;
  vectors = static_cast<int>(ceil_div(std::ssize(taps.spans), lanes));
  // From the fastest down. The last always fits.
  for (const bool by_gather : {false, true}) {
    gathers = by_gather;
    for (taps_per_load = std::min(taps.widest, 2); taps_per_load > 0; --taps_per_load) {
      if (!try_to_fill(taps, key, lanes)) continue;
      key_ = key;
      return;
    }
  }
}

bool ColumnTable::try_to_fill(const Taps& taps, const Key& key, int lanes) {
  const int window_bytes = gathers ? kLaneBytes : kWindowBytes;
  const int window_lanes = gathers ? 1 : std::min(lanes, kLanesInBlock);
  loads = static_cast<int>(ceil_div(taps.widest, taps_per_load));
  const size_t all_loads = static_cast<size_t>(vectors) * loads;
  starts.resize(all_loads * (lanes / window_lanes));
  shuffles.resize(all_loads * taps_per_load * lanes);
  weights.resize(shuffles.size());

  int32_t* next_start = starts.data();
  for (size_t load = 0; load < all_loads; ++load) {
    const size_t first_pixel = load / loads * lanes;
    const int first_tap = static_cast<int>(load % loads) * taps_per_load;
    // Spare lanes repeat the last pixel, and spare taps the last tap, with no weight.
    const auto pixel_of = [&](int lane) { return std::min(first_pixel + lane, taps.spans.size() - 1); };
    const auto byte_of = [&](int lane, int tap) {
      const Taps::Span& span = taps.spans[pixel_of(lane)];
      return (span.first + std::min(tap, span.count - 1)) * key.pixel_bytes;
    };
    for (int first_lane = 0; first_lane < lanes; first_lane += window_lanes) {
      const int end_lane = first_lane + window_lanes;
      int start = std::max(key.row_bytes - window_bytes, 0);
      for (int lane = first_lane; lane < end_lane; ++lane) start = std::min(start, byte_of(lane, first_tap));
      *next_start++ = start;
      for (int i = 0; i < taps_per_load; ++i) {
        const int tap = first_tap + i;
        for (int lane = first_lane; lane < end_lane; ++lane) {
          const int byte = byte_of(lane, tap) - start;
          if (byte + components > window_bytes) return false;
          const size_t entry = (load * taps_per_load + i) * lanes + lane;
          shuffles[entry] = kClearUpperBytes | (byte + first_lane % kLanesInBlock * kLaneBytes);
          weights[entry] = tap < taps.pitch ? taps.weights_of(pixel_of(lane))[tap] : 0;
        }
      }
    }
  }
  return true;
}

}  // namespace kiln
