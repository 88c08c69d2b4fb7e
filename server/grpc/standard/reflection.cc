#include <array>

#include "google/protobuf/descriptor.h"
#include "google/protobuf/descriptor.pb.h"
#include "server/codec/scan.h"
#include "server/grpc/service.h"
#include "server/grpc/standard/health.pb.h"
#include "server/grpc/standard/reflection.pb.h"

namespace spectrad {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using reflection::Answer;
using reflection::Question;

Answer AnswerTo(const Question& question) {
  // Neither imports another file.
  const std::array<const FileDescriptor*, 2> files = {
      v1::Tensor::descriptor()->file(), grpc::health::v1::HealthCheckRequest::descriptor()->file()};
  const DescriptorPool& pool = *DescriptorPool::generated_pool();

  Answer answer;
  answer.set_host(question.host());
  *answer.mutable_question() = question;
  answer.mutable_error()->set_code(grpc::StatusCode::NOT_FOUND);
  answer.mutable_error()->set_message("this server has no such file or symbol");
  for (const FileDescriptor* file : files) {
    if (question.has_list_services()) {
      answer.mutable_services()->add_services()->set_name(file->service(0)->full_name());
    } else if (pool.FindFileContainingSymbol(question.extended_type()) == file) {
      answer.mutable_extensions()->set_extended_type(question.extended_type());
    } else if (question.file_name() == file->name() ||
               pool.FindFileContainingSymbol(question.symbol()) == file) {
      google::protobuf::FileDescriptorProto descriptor;
      file->CopyTo(&descriptor);
      answer.mutable_files()->add_descriptors(descriptor.SerializeAsString());
    }
  }
  return answer;
}

// Answers each question before it reads the next.
class Reflection final : public Call {
 public:
  using Call::Call;

  void OnReadDone(bool ok) override {
    if (!ok) return End(absl::OkStatus());
    Question question;
    absl::Status status = ParseSmall(TakeMessage(), question);
    status.Update(CheckToken());
    Count(status);
    if (!status.ok()) return End(status);
    HoldFlowControlBytes();
    Write(grpc::Slice(AnswerTo(question).SerializeAsString()));
  }

  void OnWriteDone(bool ok) override {
    Written();
    if (!ok) return End(absl::CancelledError());
    ReleaseFlowControlBytes();
    ReadAgain();
  }

  void StopReading(const absl::Status& why) override { Cancel(why); }
  void Drain() override { Cancel(ServerIsStopping()); }
};

}  // namespace

Call* BeginReflection(const Call::Arguments& arguments) {
  return Call::Begin<Reflection>(arguments);
}

}  // namespace spectrad
