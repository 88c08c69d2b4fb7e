spectrad_test(batching_test
  SOURCES batching/admission_test.cc batching/batcher_test.cc batching/devices_test.cc
    batching/overhead_test.cc batching/scheduler_test.cc
  DEPS spectrad_batching)
spectrad_test(codec_test SOURCES rpc/codec_test.cc DEPS spectrad_codec)
spectrad_test(flag_text_test SOURCES flag_text_test.cc DEPS spectrad_flag_text)
spectrad_test(machine_test SOURCES machine_test.cc DEPS spectrad_machine)
spectrad_test(standby_test SOURCES standby_test.cc DEPS spectrad_standby)
