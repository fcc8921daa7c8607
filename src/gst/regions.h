// A buffer's regions of interest.
#pragma once

#include <gst/video/video.h>

#include <set>
#include <vector>

namespace kiln::gst {

using Region = GstVideoRegionOfInterestMeta;

/// The metas of one API, in the order in which they were attached.
template <class Meta>
std::vector<Meta*> metas_of(GstBuffer* buffer, GType api) {
  std::vector<Meta*> metas;
  gpointer state = nullptr;
  while (GstMeta* meta = gst_buffer_iterate_meta_filtered(buffer, &state, api))
    metas.push_back(reinterpret_cast<Meta*>(meta));
  return metas;
}

inline std::vector<Region*> regions_of(GstBuffer* buffer) {
  return metas_of<Region>(buffer, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE);
}

/// Hands out the ids, from 1 up, that no region has.
class FreeIds {
 public:
  explicit FreeIds(const std::vector<Region*>& regions) {
    for (const Region* region : regions) taken_.insert(region->id);
  }

  int next() {
    while (taken_.contains(++last_)) continue;
    return last_;
  }

 private:
  std::set<int> taken_;
  int last_ = 0;
};

/// An id for each region: its own, unless it has none or shares it. Many elements leave them all 0.
inline std::vector<int> unique_ids(const std::vector<Region*>& regions) {
  FreeIds free_ids(regions);
  std::set<int> seen;
  std::vector<int> ids;
  for (const Region* region : regions)
    ids.push_back(region->id > 0 && seen.insert(region->id).second ? region->id : free_ids.next());
  return ids;
}

}  // namespace kiln::gst
