kiln_add_module(cpu SOURCES backend.cpp reference.cpp USES kiln_backends)
