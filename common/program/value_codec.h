// Values to and from their wire form. proto/insitu/v1/value.proto explains how
// large tensors follow their message in chunks.
#ifndef COMMON_PROGRAM_VALUE_CODEC_H_
#define COMMON_PROGRAM_VALUE_CODEC_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/types/value.h"
#include "insitu/v1/value.pb.h"

namespace insitu {

using ValueProtos = google::protobuf::RepeatedPtrField<v1::Value>;

inline constexpr int64_t kChunkBytes = 1 << 20;
// How deep sequences, maps and optionals may nest.
inline constexpr int kMaxValueDepth = 16;

// Encodes the values of one message.
class ValueWriter {
 public:
  // Tensors are inline until they add up to `inline_bytes`.
  explicit ValueWriter(int64_t inline_bytes = kChunkBytes)
      : inline_bytes_left_(inline_bytes) {}

  absl::Status Add(const Value& value, v1::Value& out);
  absl::Status AddAll(absl::Span<const Value> values, ValueProtos& out);

  // Whether chunks remain to be sent after the message.
  bool has_chunks() const { return !pending_.empty(); }
  // Requires has_chunks().
  void NextChunk(std::string& chunk);
  // In place of chunks: the contiguous tensors whose memory is to follow.
  const std::deque<Tensor>& pending() const { return pending_; }

 private:
  absl::Status AddTensor(const Tensor& tensor, v1::Tensor& out);

  int64_t inline_bytes_left_;
  std::deque<Tensor> pending_;  // Contiguous, and already in wire form.
  int64_t offset_ = 0;          // Into the first of them.
};

// Decodes the values of one message, which may come from anyone.
class ValueReader {
 public:
  static absl::StatusOr<ValueReader> Start(ValueProtos values);

  bool needs_chunks() const { return next_ < chunked_.size(); }
  absl::Status AddChunk(std::string_view chunk);

  // Fails if chunks are missing, or if a value is inconsistent.
  absl::StatusOr<std::vector<Value>> Finish() &&;

 private:
  ValueReader() = default;

  ValueProtos values_;
  std::vector<Tensor> chunked_;  // Filled in place as chunks arrive.
  size_t next_ = 0;
  int64_t offset_ = 0;
};

// For values whose announced bytes come by another way than chunks. `fetch`
// gives each tensor's in turn, as a contiguous tensor of the type and shape
// asked for, which is within the limits.
using FetchBytes = absl::FunctionRef<absl::StatusOr<Tensor>(DType, Shape)>;
absl::StatusOr<std::vector<Value>> DecodeWith(const ValueProtos& values,
                                              FetchBytes fetch);

// For a value that must have its bytes inline.
absl::StatusOr<Value> DecodeInline(const v1::Value& value);

// The bytes of the value's elements on the wire.
int64_t WireBytes(const Tensor& tensor);

void ToProto(const ColumnSchema& column, v1::ColumnSchema& out);
ColumnSchema FromProto(const v1::ColumnSchema& column);

}  // namespace insitu

#endif  // COMMON_PROGRAM_VALUE_CODEC_H_
