find_package(prometheus-cpp CONFIG REQUIRED)

spectrad_library(spectrad_metrics
  SOURCES exporter.cc metrics.cc
  DEPS prometheus-cpp::pull spectrad_batching spectrad_port)
