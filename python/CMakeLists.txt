# The extension module of the Python package. pip builds it, through ../pyproject.toml.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# NOMINSIZE: reading the operands is much of the time of a small call.
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS
  extension/element.cc extension/inference.cc extension/module.cc extension/op.cc
  extension/operand.cc extension/runner.cc)
target_link_libraries(_core PRIVATE axnorm::axnorm)
# The module's copy of the library must not be confused with another one in the process.
target_link_options(_core PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
axnorm_warnings(_core)

install(TARGETS _core LIBRARY DESTINATION axnorm COMPONENT python)
# For the code of others that is compiled into it. robin-map comes with nanobind.
install(DIRECTORY ${PROJECT_SOURCE_DIR}/notices DESTINATION axnorm COMPONENT python)
