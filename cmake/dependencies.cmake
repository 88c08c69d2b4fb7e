# The packages that all of the tree uses, each with the oldest release that will do.

find_package(gRPC 1.83 CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)

# Abseil's version file accepts only the very release that is asked for, so find_package would
# refuse newer ones. A build from between releases has no version.
set(oldest_abseil 20260526)
find_package(absl CONFIG REQUIRED)
if(absl_VERSION AND absl_VERSION VERSION_LESS oldest_abseil)
  message(FATAL_ERROR
    "spectrad needs Abseil ${oldest_abseil} or newer, but ${absl_DIR} has ${absl_VERSION}")
endif()
