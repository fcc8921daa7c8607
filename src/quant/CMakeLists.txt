kiln_add_module(quant
  SOURCES chain_reference.cpp data_loss.cpp difference.cpp finding.cpp layer_checker.cpp reference_run.cpp
          rounding.cpp samples.cpp tensor_names.cpp threaded_reference.cpp verify.cpp
  USES kiln_engine kiln_image)
foreach(folder data placement ranges tables)
  add_subdirectory(${folder})
endforeach()
