kiln_add_module(graph
  SOURCES
    attributes.cpp evaluate.cpp graph.cpp op.cpp serialize.cpp
    ops/convolution.cpp ops/elementwise.cpp ops/indexing.cpp ops/matrix.cpp ops/movement.cpp
    ops/normalization.cpp ops/reduction.cpp ops/registry.cpp ops/reshaping.cpp ops/resize.cpp ops/window.cpp
  USES kiln_base nlohmann_json::nlohmann_json)
