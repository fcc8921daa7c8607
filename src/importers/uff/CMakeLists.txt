kiln_add_schema(uff)
target_sources(kiln_importers PRIVATE
  convert.cpp document.cpp import.cpp inputs.cpp layer.cpp operations.cpp plugins.cpp)
