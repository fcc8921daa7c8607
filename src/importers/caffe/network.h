// Joins the layers into a graph by the names of their blobs.
#pragma once

#include "importers/caffe/deployment.h"
#include "importers/caffe/weights.h"

namespace kiln::caffe {

/// The outputs are the blobs that no layer reads. `options` has the shapes that the prototxt does not give.
Graph build_graph(const Deployment& deployment, const ImportOptions& options, Weights& weights);

}  // namespace kiln::caffe
