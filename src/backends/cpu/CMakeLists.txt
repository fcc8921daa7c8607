pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy)

kiln_add_module(cpu
  SOURCES
    backend.cpp block_loop.cpp conv_layer.cpp convolution.cpp elementwise.cpp gathering.cpp matrix.cpp
    ordering.cpp packed_filters.cpp padding.cpp reduction.cpp reference.cpp sampling.cpp suppression.cpp
    transposed.cpp window.cpp winograd.cpp simd/microkernels.cpp
  USES kiln_backends PkgConfig::highway)

# A compiler that fused a product with a sum in one copy of a loop but not in another would make a result depend
# on its position. The kernels ask for fused operations by name.
set_source_files_properties(simd/microkernels.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
