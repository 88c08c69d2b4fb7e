find_package(OpenSSL REQUIRED)
spectrad_test(client_test SOURCES client_test.cc DEPS spectrad::client OpenSSL::Crypto)
spectrad_test(formats_test SOURCES formats_test.cc table_test.cc DEPS spectrad_formats)

# These two need real servers, so tests/e2e/clients/test_cpp.py runs them, and ctest does not.
spectrad_executable(spectrad_client_checks
  SOURCES client_checks.cc
  DEPS spectrad::client GTest::gmock_main)
target_compile_options(spectrad_client_checks PRIVATE -O1)
spectrad_executable(spectrad_transport_checks
  SOURCES transport_checks.cc
  DEPS spectrad::client GTest::gmock_main)
target_compile_options(spectrad_transport_checks PRIVATE -O1)

spectrad_executable(spectrad_steady_load SOURCES steady_load.cc DEPS spectrad::client)
spectrad_executable(bench_caller SOURCES bench_caller.cc DEPS spectrad::client)
