#include <bit>
#include <cstring>
#include <limits>

#include "common/base/errors.h"
#include "common/program/value_codec.h"

namespace insitu {
namespace {

static_assert(std::endian::native == std::endian::little,
              "tensors are copied to and from the wire as they are");

// A contiguous tensor whose memory is the wire form.
absl::StatusOr<Tensor> WireForm(const Tensor& tensor) {
  ASSIGN_OR_RETURN(Tensor contiguous, tensor.Contiguous());
  if (tensor.dtype() != DType::kString) return contiguous;
  ASSIGN_OR_RETURN(Tensor bytes,
                   Tensor::Allocate(DType::kUint8, {WireBytes(tensor)}));
  char* out = bytes.mutable_data<char>();
  for (const std::string& text : contiguous.elements<std::string>()) {
    if (text.size() > std::numeric_limits<uint32_t>::max()) {
      return absl::ResourceExhaustedError("a string is longer than 4 GiB");
    }
    const auto length = static_cast<uint32_t>(text.size());
    std::memcpy(out, &length, sizeof(length));
    out = std::ranges::copy(text, out + sizeof(length)).out;
  }
  return bytes;
}

}  // namespace

int64_t WireBytes(const Tensor& tensor) {
  if (tensor.dtype() != DType::kString) return tensor.ByteSize();
  constexpr int64_t kSaved = sizeof(std::string) - sizeof(uint32_t);
  return tensor.ByteSize() - tensor.size() * kSaved;
}

void ToProto(const ColumnSchema& column, v1::ColumnSchema& out) {
  out.set_name(column.name);
  out.set_kind(static_cast<v1::ColumnKind>(column.kind));
  out.set_arrow_type(column.arrow_type);
}

absl::Status ValueWriter::AddTensor(const Tensor& tensor, v1::Tensor& out) {
  out.set_data_type(static_cast<int>(tensor.dtype()));
  out.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
  ASSIGN_OR_RETURN(Tensor wire, WireForm(tensor));
  const int64_t bytes = wire.ByteSize();
  if (bytes > inline_bytes_left_) {
    out.set_chunked_bytes(bytes);
    pending_.push_back(std::move(wire));
  } else if (bytes > 0) {
    out.set_raw_data(std::string_view(wire.data<char>(), bytes));
    inline_bytes_left_ -= bytes;
  }
  return absl::OkStatus();
}

absl::Status ValueWriter::Add(const Value& value, v1::Value& out) {
  if (const auto* tensor = value.As<Tensor>()) {
    return AddTensor(*tensor, *out.mutable_tensor());
  }
  if (const auto* sparse = value.As<SparseTensor>()) {
    v1::SparseTensor& proto = *out.mutable_sparse_tensor();
    proto.mutable_dims()->Assign(sparse->shape.begin(), sparse->shape.end());
    RETURN_IF_ERROR(AddTensor(sparse->values, *proto.mutable_values()));
    return AddTensor(sparse->indices, *proto.mutable_indices());
  }
  if (const auto* sequence = value.As<Sequence>()) {
    v1::Sequence& proto = *out.mutable_sequence();
    if (sequence->element_type) {
      *proto.mutable_element_type() = *sequence->element_type;
    }
    return AddAll(sequence->elements, *proto.mutable_elements());
  }
  if (const auto* map = value.As<Map>()) {
    v1::Map& proto = *out.mutable_map();
    if (map->value_type) *proto.mutable_value_type() = *map->value_type;
    RETURN_IF_ERROR(AddTensor(map->keys, *proto.mutable_keys()));
    return AddAll(map->values, *proto.mutable_values());
  }
  if (const auto* optional = value.As<Optional>()) {
    v1::Optional& proto = *out.mutable_optional();
    if (optional->element_type) {
      *proto.mutable_element_type() = *optional->element_type;
    }
    if (optional->value == nullptr) return absl::OkStatus();
    return Add(*optional->value, *proto.mutable_value());
  }
  v1::Table& table = *out.mutable_table();
  for (const Column& column : value.As<Table>()->columns) {
    v1::Column& proto = *table.add_columns();
    ToProto(column.schema, *proto.mutable_schema());
    RETURN_IF_ERROR(AddTensor(column.values, *proto.mutable_values()));
    RETURN_IF_ERROR(AddTensor(column.missing, *proto.mutable_missing()));
  }
  return absl::OkStatus();
}

absl::Status ValueWriter::AddAll(absl::Span<const Value> values,
                                 ValueProtos& out) {
  for (const Value& value : values) RETURN_IF_ERROR(Add(value, *out.Add()));
  return absl::OkStatus();
}

void ValueWriter::NextChunk(std::string& chunk) {
  const Tensor& wire = pending_.front();
  const int64_t length = std::min(kChunkBytes, wire.ByteSize() - offset_);
  chunk.assign(wire.data<char>() + offset_, length);
  offset_ += length;
  if (offset_ == wire.ByteSize()) {
    pending_.pop_front();
    offset_ = 0;
  }
}

}  // namespace insitu
