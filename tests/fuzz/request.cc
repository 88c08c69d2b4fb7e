#include <array>
#include <bit>
#include <cstdlib>
#include <future>
#include <limits>
#include <memory>
#include <random>
#include <vector>

#include "absl/status/status_macros.h"
#include "server/core/explain.h"
#include "server/core/request.h"
#include "tests/fuzz/small_server.h"
#include "tests/fuzz/targets.h"
#include "tests/server/message_bytes.h"

namespace spectrad {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

Method MethodOf(std::string_view input) { return static_cast<Method>(input[0] & 3); }

// Of the types given in the order of Method.
template <typename... Types>
std::unique_ptr<Message> NewMessage(Method method) {
  const std::array<const Message*, 4> types = {&Types::default_instance()...};
  return std::unique_ptr<Message>(types[static_cast<int>(method)]->New());
}

constexpr auto kNewRequest =
    NewMessage<v1::FftRequest, v1::TopKRequest, v1::ComputeRequest, v1::ComputeStreamRequest>;
constexpr auto kNewResponse =
    NewMessage<v1::FftResponse, v1::TopKResponse, v1::ComputeResponse, v1::ComputeStreamResponse>;

// Adds `message` and all the messages inside it.
void ListMessages(Message& message, std::vector<Message*>& all) {
  all.push_back(&message);
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) ListMessages(*reflection.MutableMessage(&message, field), all);
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i) {
      ListMessages(*reflection.MutableRepeatedMessage(&message, field, i), all);
    }
  }
}

template <typename Type>
void ForEach(Message& message, const auto& visit) {
  std::vector<Message*> all;
  ListMessages(message, all);
  for (Message* each : all) {
    if (auto* typed = google::protobuf::DynamicCastMessage<Type>(each)) visit(*typed);
  }
}

void Fill(v1::Tensor& tensor) {
  if (!v1::Dtype_IsValid(tensor.dtype()) || tensor.dtype() == v1::DTYPE_UNSPECIFIED) return;
  double bytes = BytesOf(static_cast<Dtype>(tensor.dtype()));
  for (const std::int64_t length : tensor.shape()) bytes *= length;
  if (!(bytes >= 0 && bytes <= 1 << 17)) return;
  std::minstd_rand random(tensor.data().size() + 1);
  std::string& data = *tensor.mutable_data();
  while (data.size() < bytes) data += static_cast<char>(random());
  data.resize(bytes);
  tensor.clear_values();
}

void Mutate(Message& message, std::minstd_rand& random) {
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  const google::protobuf::Reflection& r = *message.GetReflection();
  const FieldDescriptor* field = type.field(random() % type.field_count());
  const bool many = field->is_repeated();
  if (random() % 6 == 0) {
    const int size = many ? r.FieldSize(message, field) : 0;
    if (size == 0) return r.ClearField(&message, field);
    r.SwapElements(&message, field, random() % size, size - 1);
    return r.RemoveLast(&message, field);
  }
  // Small, or next to a power of two.
  std::uint64_t bits =
      random() % 2 ? random() % 9
                   : (std::uint64_t{1} << random() % (random() % 2 ? 13 : 64)) + random() % 3 - 1;
  if (random() % 5 == 0) bits = -bits;
  const auto number = static_cast<std::int64_t>(bits);
  const double real = random() % 2 ? number : std::bit_cast<double>(bits << 51);
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return Mutate(*(many ? r.AddMessage(&message, field) : r.MutableMessage(&message, field)),
                    random);
    case FieldDescriptor::CPPTYPE_INT32:
      return many ? r.AddInt32(&message, field, number) : r.SetInt32(&message, field, number);
    case FieldDescriptor::CPPTYPE_INT64:
      return many ? r.AddInt64(&message, field, number) : r.SetInt64(&message, field, number);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return many ? r.AddDouble(&message, field, real) : r.SetDouble(&message, field, real);
    case FieldDescriptor::CPPTYPE_BOOL:
      return r.SetBool(&message, field, !r.GetBool(message, field));
    case FieldDescriptor::CPPTYPE_ENUM:
      return r.SetEnumValue(&message, field, random() % field->enum_type()->value_count());
    default:
      // Few names, so that a source often finds one.
      if (field->type() == FieldDescriptor::TYPE_STRING) {
        constexpr std::array kNames = {"a", "b", "input", "a.indices", "a.positions", "a.state"};
        return r.SetString(&message, field, kNames[random() % kNames.size()]);
      }
      return r.SetString(&message, field, std::string(bits % 64, static_cast<char>(random())));
  }
}

// The response, less its Execution.
absl::StatusOr<std::string> Serve(Method method, const std::string& message, int slice_bytes) {
  SmallServer& server = TheServer();
  std::promise<absl::StatusOr<ResponseBytes>> promise;
  std::future<absl::StatusOr<ResponseBytes>> answer = promise.get_future();
  Request request(server.core, server.session, method, Sliced(message, slice_bytes), {},
                  [promise = std::move(promise)](absl::StatusOr<ResponseBytes> response) mutable {
                    promise.set_value(std::move(response));
                  });
  if (std::optional<Job> job = request.Start()) {
    std::vector<Job> jobs;
    jobs.push_back(*std::move(job));
    server.batcher->RunHere(std::move(jobs));
  }
  ABSL_ASSIGN_OR_RETURN(const ResponseBytes bytes, answer.get());
  const std::unique_ptr<Message> response = kNewResponse(method);
  if (!response->ParseFromArray(bytes.message.data(), bytes.message.size())) std::abort();
  ForEach<v1::Execution>(*response, [](v1::Execution& execution) { execution.Clear(); });
  return response->SerializeAsString();
}

}  // namespace

absl::Status FuzzRequest(std::string_view input) {
  if (input.empty()) return absl::InvalidArgumentError("no RPC");
  const Method method = MethodOf(input);
  std::string message(input.substr(1));
  const std::unique_ptr<Message> request = kNewRequest(method);
  if ((input[0] & 4) != 0 && request->ParseFromString(message)) {
    ForEach<v1::Tensor>(*request, Fill);
    message = request->SerializeAsString();
  }
  const absl::StatusOr<std::string> first = Serve(method, message, 1 << 20);
  // This time the prepared request may come from the cache.
  const int slice_bytes = (input[0] >> 3 & 31) + 1 + message.size() / 64;
  if (Serve(method, message, slice_bytes) != first) std::abort();
  // Explain reads a stream's request too, and must accept whatever Compute does.
  if (method == Method::kComputeStream) {
    const absl::StatusOr<std::string> explained =
        Explain(TheServer().core, Sliced(message), /*local=*/false);
    v1::ExplainResponse explanation;
    const bool fits =
        explained.ok() && explanation.ParseFromString(*explained) && explanation.fits();
    if (first.ok() && !fits) std::abort();
  }
  if (!first.ok() && !absl::IsInvalidArgument(first.status()) &&
      !absl::IsResourceExhausted(first.status()) && !absl::IsNotFound(first.status())) {
    std::abort();
  }
  return first.status();
}

std::string MutateRequest(std::string_view input, std::uint32_t seed) {
  const std::unique_ptr<Message> request = kNewRequest(MethodOf(input));
  if (!request->ParseFromString(input.substr(1))) request->Clear();
  std::vector<Message*> all;
  ListMessages(*request, all);
  std::minstd_rand random(seed);
  Mutate(*all[random() % all.size()], random);
  return input[0] + request->SerializeAsString();
}

}  // namespace spectrad
