# Nothing here may depend on gRPC: core_test links without it.
spectrad_library(spectrad_core
  SOURCES admission.cc explain.cc grants.cc kept_tensors.cc ledger.cc prepared_request.cc request.cc
  DEPS absl::check spectrad_batching spectrad_codec spectrad_metrics spectrad_tokens)
target_compile_definitions(spectrad_core PRIVATE SPECTRAD_VERSION="${PROJECT_VERSION}")
