// Decodes an upload. What decodes must encode, and come back the same.
#include <limits>
#include <string>
#include <utility>

#include "absl/log/check.h"
#include "common/base/errors.h"
#include "common/program/value_codec.h"
#include "insitu/v1/coordinator.pb.h"
#include "tests/fuzz/message_mutator.h"
#include "tests/fuzz/quiet_log.h"

namespace insitu {
namespace {

absl::StatusOr<Value> Decode(const v1::UploadRequest& upload) {
  ValueProtos values;
  *values.Add() = upload.value();
  ASSIGN_OR_RETURN(ValueReader reader, ValueReader::Start(std::move(values)));
  // The id, which is not needed, chooses where the chunk is cut in two.
  const std::string_view bytes = upload.chunk();
  const size_t cut = upload.id() % (bytes.size() + 1);
  for (std::string_view chunk : {bytes.substr(0, cut), bytes.substr(cut)}) {
    if (chunk.empty()) continue;
    RETURN_IF_ERROR(reader.AddChunk(chunk));
  }
  ASSIGN_OR_RETURN(std::vector<Value> decoded, std::move(reader).Finish());
  return std::move(decoded[0]);
}

v1::Value Encode(const Value& value) {
  v1::Value encoded;
  CHECK_OK(
      ValueWriter(std::numeric_limits<int64_t>::max()).Add(value, encoded));
  return encoded;
}

}  // namespace
}  // namespace insitu

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t capacity, unsigned seed) {
  insitu::v1::UploadRequest scratch;
  return insitu::MutateMessage(scratch, data, size, capacity, seed);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  insitu::v1::UploadRequest upload;
  if (!upload.ParseFromArray(data, static_cast<int>(size))) return 0;
  const absl::StatusOr<insitu::Value> value = insitu::Decode(upload);
  if (!value.ok()) return 0;
  const insitu::v1::Value encoded = insitu::Encode(*value);
  const absl::StatusOr<insitu::Value> again = insitu::DecodeInline(encoded);
  CHECK_OK(again.status());
  CHECK(insitu::Encode(*again).SerializeAsString() ==
        encoded.SerializeAsString());
  return 0;
}
