spectrad_library(spectrad_tensor
  SOURCES shape.cc
  DEPS absl::inlined_vector absl::span absl::status absl::statusor absl::strings)
