#include "server/codec/scan.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "server/codec/varint.h"

namespace spectrad {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

// Protobuf's own limit.
constexpr int kMaxDepth = 100;
constexpr std::string_view kMalformed = "is not well-formed protobuf, or is cut short";

class SliceStream final : public google::protobuf::io::ZeroCopyInputStream {
 public:
  explicit SliceStream(const MessageBytes& message) : message_(message) {}

  bool Next(const void** data, int* size) override {
    const MessageBytes::Slices& slices = message_.slices();
    while (next_ < slices.size() && position_ >= start_ + slices[next_].size()) {
      start_ += slices[next_++].size();
    }
    if (next_ == slices.size()) return false;
    *data = slices[next_].begin() + (position_ - start_);
    *size = start_ + slices[next_].size() - position_;
    position_ += *size;
    return true;
  }
  void BackUp(int count) override { position_ -= count; }
  bool Skip(int count) override { return (position_ += count) <= message_.size(); }
  std::int64_t ByteCount() const override { return position_; }

 private:
  const MessageBytes& message_;
  std::int64_t position_ = 0;
  // The slice that was read last, and its offset.
  int next_ = 0;
  std::int64_t start_ = 0;
};

WireType WireTypeOf(const FieldDescriptor& field) {
  switch (field.type()) {
    case FieldDescriptor::TYPE_MESSAGE:
    case FieldDescriptor::TYPE_BYTES:
    case FieldDescriptor::TYPE_STRING:
      return kDelimited;
    case FieldDescriptor::TYPE_DOUBLE:
    case FieldDescriptor::TYPE_FIXED64:
    case FieldDescriptor::TYPE_SFIXED64:
      return kFixed64;
    case FieldDescriptor::TYPE_FLOAT:
    case FieldDescriptor::TYPE_FIXED32:
    case FieldDescriptor::TYPE_SFIXED32:
      return kFixed32;
    default:
      return kVarint;
  }
}

}  // namespace

// Copies a message to `header_` field by field, with a number in place of each payload.
class Scanner {
 public:
  explicit Scanner(const MessageBytes& message) : stream_(message), in_(&stream_) {}

  absl::Status ScanFields(const Descriptor& type, std::int64_t end) {
    absl::InlinedVector<int, 16> seen(type.field_count());
    while (in_.CurrentPosition() < end) {
      const std::uint32_t tag = in_.ReadTagNoLastTag();
      if (tag >> 3 == 0) return Malformed();
      const FieldDescriptor* field = type.FindFieldByNumber(tag >> 3);
      if (field == nullptr) {
        return Invalid(absl::StrCat("has the unknown field ", tag >> 3, "; this server's ",
                                    type.name(), " has no such field"));
      }
      path_.emplace_back(field, seen[field->index()]++);
      ABSL_RETURN_IF_ERROR(ScanField(*field, tag & 7, end));
      path_.pop_back();
      ABSL_RETURN_IF_ERROR(CheckHeaderBytes(0));
    }
    return in_.CurrentPosition() == end ? absl::OkStatus() : Malformed();
  }

  Scanned Finish() && { return {std::move(header_), std::move(payloads_)}; }

 private:
  absl::Status ScanField(const FieldDescriptor& field, std::uint32_t wire_type, std::int64_t end) {
    if (wire_type != WireTypeOf(field) && !(wire_type == kDelimited && field.is_packable())) {
      return Invalid(absl::StrCat("has wire type ", wire_type, ", but is a field of type ",
                                  field.type_name()));
    }
    std::uint64_t value = 0;
    const int fixed_bytes = wire_type == kFixed64 ? 8 : wire_type == kFixed32 ? 4 : 0;
    if (!(fixed_bytes > 0 ? in_.ReadRaw(&value, fixed_bytes) : in_.ReadVarint64(&value))) {
      return Malformed();
    }
    if (wire_type == kDelimited && value > std::max<std::int64_t>(0, end - in_.CurrentPosition())) {
      return Malformed();
    }
    if (field.containing_type() == v1::Tensor::descriptor() &&
        (field.number() == v1::Tensor::kDataFieldNumber ||
         field.number() == v1::Tensor::kValuesFieldNumber)) {
      if (wire_type == kDelimited) return ScanPayload(field, value);
      AddLooseValue();
      return absl::OkStatus();
    }
    AppendTag(field.number(), static_cast<WireType>(wire_type), header_);
    if (wire_type == kDelimited) return ScanDelimited(field, value);
    if (fixed_bytes == 0) return CopyVarint(field, value);
    AppendFixed(value, fixed_bytes);
    return absl::OkStatus();
  }

  absl::Status CopyVarint(const FieldDescriptor& field, std::int64_t number) {
    AppendVarint(number, header_);
    const auto* type = field.enum_type();
    if (type == nullptr || (std::in_range<int>(number) && type->FindValueByNumber(number))) {
      return absl::OkStatus();
    }
    return Invalid(absl::StrCat("is ", number, ", but this server's ", type->name(),
                                " has the values 0 to ", type->value_count() - 1));
  }

  absl::Status ScanDelimited(const FieldDescriptor& field, int bytes) {
    // The length goes in afterwards, as a varint of three bytes.
    header_.resize(header_.size() + 3);
    const std::size_t start = header_.size();
    const std::int64_t end = in_.CurrentPosition() + bytes;
    if (field.message_type() != nullptr) {
      if (path_.size() > kMaxDepth) {
        return absl::ResourceExhaustedError(
            absl::StrCat("the request nests more than ", kMaxDepth, " messages"));
      }
      ABSL_RETURN_IF_ERROR(ScanFields(*field.message_type(), end));
    } else if (field.enum_type() != nullptr) {
      ABSL_RETURN_IF_ERROR(CheckHeaderBytes(bytes));
      for (std::uint64_t number = 0; in_.CurrentPosition() < end;) {
        if (!in_.ReadVarint64(&number) || in_.CurrentPosition() > end) return Malformed();
        ABSL_RETURN_IF_ERROR(CopyVarint(field, number));
      }
    } else {
      ABSL_RETURN_IF_ERROR(CheckHeaderBytes(bytes));
      header_.resize(start + bytes);
      if (!in_.ReadRaw(header_.data() + start, bytes)) return Malformed();
      // Protobuf would log a complaint about text that is not UTF-8, and not say where it is.
      const auto is_ascii = [](char c) { return (c & 0x80) == 0; };
      if (field.type() == FieldDescriptor::TYPE_STRING &&
          (field.name() == "name" || field.name() == "source") &&
          !std::all_of(header_.begin() + start, header_.end(), is_ascii)) {
        return Invalid("is not ASCII, but a name has only letters, digits and underscores");
      }
    }
    const std::size_t length = header_.size() - start;
    header_[start - 3] = static_cast<char>(length | 0x80);
    header_[start - 2] = static_cast<char>(length >> 7 | 0x80);
    header_[start - 1] = static_cast<char>(length >> 14);
    return absl::OkStatus();
  }

  absl::Status ScanPayload(const FieldDescriptor& field, int bytes) {
    const bool values = field.number() == v1::Tensor::kValuesFieldNumber;
    if (values && bytes % sizeof(double) != 0) return Malformed();
    if (!values || bytes > 0) AddExtent(field.number(), {in_.CurrentPosition(), bytes});
    payload_bytes_ += bytes;
    return in_.Skip(bytes) ? absl::OkStatus() : Malformed();
  }

  void AddLooseValue() {
    constexpr int kTaggedBytes = 1 + sizeof(double);
    if (in_.CurrentPosition() != loose_end_ + kTaggedBytes || header_.size() != loose_header_end_) {
      AddExtent(v1::Tensor::kValuesFieldNumber,
                {in_.CurrentPosition() - (kTaggedBytes - 1), 0, true});
      loose_header_end_ = header_.size();
    } else {
      payload_bytes_ += kTaggedBytes;
    }
    loose_end_ = in_.CurrentPosition();
    payloads_.extents_.back().bytes += sizeof(double);
  }

  // Puts the extent's number in the header in place of its bytes. As a double, the number is valid
  // both as one packed value and as eight bytes of data.
  void AddExtent(int field, Payloads::Extent extent) {
    const double number = payloads_.extents_.size();
    payloads_.extents_.push_back(extent);
    AppendTag(field, kDelimited, header_);
    AppendVarint(sizeof(number), header_);
    AppendFixed(std::bit_cast<std::uint64_t>(number), sizeof(number));
  }

  void AppendFixed(std::uint64_t value, int size) {
    const auto* bytes = reinterpret_cast<const char*>(&value);
    header_.insert(header_.end(), bytes, bytes + size);
  }

  absl::Status CheckHeaderBytes(std::int64_t coming) const {
    if (in_.CurrentPosition() + coming - payload_bytes_ <= kMaxHeaderBytes) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        absl::StrCat("the request has more than the limit of ", kMaxHeaderBytes,
                     " bytes (64 KiB) outside its tensors' data and values"));
  }

  absl::Status Malformed() const { return Invalid(kMalformed); }

  absl::Status Invalid(std::string_view fault) const {
    // Leave out the field that wraps a ComputeRequest, so that the error is the same as Compute's.
    absl::Span path = absl::MakeConstSpan(path_);
    if (!path.empty() && path[0].first->message_type() == v1::ComputeRequest::descriptor())
      path.remove_prefix(1);
    const std::string place = absl::StrJoin(path, ".", [](std::string* out, const auto& part) {
      const auto& [field, index] = part;
      absl::StrAppend(out, field->name());
      if (field->is_repeated() && field->message_type() != nullptr) {
        absl::StrAppend(out, "[", index, "]");
      }
    });
    return absl::InvalidArgumentError(
        absl::StrCat(place.empty() ? "the request" : place, " ", fault));
  }

  SliceStream stream_;
  google::protobuf::io::CodedInputStream in_;
  decltype(Scanned::header) header_;
  Payloads payloads_;
  // The fields that lead to the one being read, each with its index.
  absl::InlinedVector<std::pair<const FieldDescriptor*, int>, 8> path_;
  // How much of what has been read does not count as header.
  std::int64_t payload_bytes_ = 0;
  // Where the last unpacked value ended, in the message and in the header.
  std::int64_t loose_end_ = -1;
  std::size_t loose_header_end_ = 0;
};

Payloads::Extent Payloads::DataOf(const v1::Tensor& tensor) const {
  if (tensor.data().empty()) return {};
  double number = 0;
  std::memcpy(&number, tensor.data().data(), sizeof(number));
  return extents_[static_cast<int>(number)];
}

absl::InlinedVector<Payloads::Extent, 1> Payloads::ValuesOf(const v1::Tensor& tensor) const {
  absl::InlinedVector<Extent, 1> extents;
  for (const double number : tensor.values()) extents.push_back(extents_[static_cast<int>(number)]);
  return extents;
}

std::int64_t Payloads::bytes() const {
  std::int64_t bytes = 0;
  for (const Extent& extent : extents_) bytes += extent.bytes;
  return bytes;
}

absl::Status Scanned::Parse(google::protobuf::Message& message) const {
  if (message.ParseFromString({header.data(), header.size()})) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the request ", kMalformed));
}

absl::StatusOr<Scanned> Scan(const MessageBytes& message, const Descriptor& type) {
  Scanner scanner(message);
  ABSL_RETURN_IF_ERROR(scanner.ScanFields(type, message.size()));
  return std::move(scanner).Finish();
}

absl::Status ParseSmall(const MessageBytes& message, google::protobuf::Message& parsed) {
  if (message.size() > kMaxHeaderBytes) {
    return absl::ResourceExhaustedError("the request is too long for this method");
  }
  SliceStream stream(message);
  if (parsed.ParseFromZeroCopyStream(&stream)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the request ", kMalformed));
}

}  // namespace spectrad
