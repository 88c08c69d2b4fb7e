spectrad_test(client_test SOURCES client_test.cc DEPS spectrad::client)
spectrad_test(formats_test SOURCES formats_test.cc DEPS spectrad_formats)
