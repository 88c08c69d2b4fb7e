spectrad_test(batching_test
  SOURCES batching/batcher_test.cc batching/devices_test.cc batching/scheduler_test.cc
  DEPS spectrad_batching)
spectrad_test(codec_test SOURCES codec/codec_test.cc DEPS spectrad_codec)
spectrad_test(core_test
  SOURCES core/admission_test.cc core/grants_test.cc core/ledger_test.cc core/request_test.cc
  DEPS spectrad_core)
spectrad_test(grpc_test
  SOURCES grpc/call_test.cc grpc/connection_test.cc
  DEPS spectrad_grpc spectrad_grpc_proto)
spectrad_test(local_test SOURCES local/local_session_test.cc DEPS spectrad_local)
spectrad_test(flag_text_test SOURCES flag_text_test.cc DEPS spectrad_flag_text)
spectrad_test(machine_test SOURCES machine_test.cc DEPS spectrad_machine)
spectrad_test(standby_test SOURCES grpc/standby_test.cc DEPS spectrad_standby)
