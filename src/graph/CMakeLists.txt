kiln_add_module(graph
  SOURCES
    attributes.cpp evaluate.cpp graph.cpp json_text.cpp op.cpp serialize.cpp size_checks.cpp
    ops/convolution.cpp ops/detection.cpp ops/einsum.cpp ops/elementwise.cpp ops/gathering.cpp ops/indexing.cpp
    ops/matrix.cpp ops/movement.cpp ops/normalization.cpp ops/ordering.cpp ops/prior_box.cpp ops/reduction.cpp ops/registry.cpp
    ops/quantization.cpp ops/reshaping.cpp ops/resize.cpp ops/sampling.cpp ops/sequence.cpp ops/suppression.cpp ops/trim.cpp
    ops/window.cpp
  USES kiln_base nlohmann_json::nlohmann_json)
