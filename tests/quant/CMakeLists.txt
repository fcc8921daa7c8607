kiln_add_test(quant
  SOURCES measures_test.cpp verify_test.cpp ../engine/demanding_backend.cpp ../engine/random_graph.cpp
  USES kiln_builder kiln_harness)
foreach(folder data placement ranges tables)
  add_subdirectory(${folder})
endforeach()
