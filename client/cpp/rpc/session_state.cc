#include "client/cpp/rpc/session_state.h"

#include <algorithm>
#include <random>
#include <set>
#include <utility>

#include "client/cpp/lazy/conversions.h"
#include "common/net/value_streams.h"
#include "common/program/diagnostics.h"

namespace insitu::sdk::internal {
namespace {

// Referring to an upload takes about as many bytes, so it would save none.
constexpr int64_t kAlwaysInlineBytes = 16;
// Pool workers keep the partitions of an upload, but are sent an inline array
// for each job.
constexpr int64_t kMostInlineScatteredBytes = 64 << 10;

int64_t InlineBytes(const insitu::Value& value) {
  const auto* tensor = value.As<insitu::Tensor>();
  return tensor != nullptr ? WireBytes(*tensor) : MemoryBytes(value);
}

std::set<uint64_t> ScatteredIds(const v1::Program& program) {
  std::set<uint64_t> ids;
  for (const v1::Instruction& instruction : program.instructions()) {
    if (instruction.op().name() != "pool.scatter") continue;
    ids.insert(instruction.inputs().begin(), instruction.inputs().end());
  }
  return ids;
}

}  // namespace

std::string RandomHex(int words) {
  std::random_device random;
  std::string name;
  for (int word = 0; word < words; ++word) {
    absl::StrAppend(&name, absl::Hex(random(), absl::kZeroPad8));
  }
  return name;
}

absl::Status PersistedValueIsGone() {
  return absl::UnavailableError(
      "a persisted value is another session's, or the coordinator has lost "
      "it; persist it again");
}

absl::StatusOr<v1::ModelMetadata> SessionState::SendModel(
    std::string_view onnx, const CallLimits& limits) {
  is_used_ = true;
  v1::LoadModelRequest request;
  request.set_session(name_);
  return connection_.SendModel<Stub>(std::move(request), onnx, limits);
}

absl::StatusOr<uint64_t> SessionState::Upload(
    const Holdings::Constant& constant, bool is_scattered,
    const CallLimits& limits) {
  if (const auto known = holdings_.FindId(constant)) return *known;
  v1::UploadRequest first;
  first.set_session(name_);
  first.set_id(++last_id_);
  first.set_scattered(is_scattered);
  ValueWriter writer;
  RETURN_IF_ERROR(writer.Add(*constant, *first.mutable_value()));
  Connection::Call call(connection_, limits);
  Stub stub(call.channel());
  v1::UploadResponse response;
  const auto stream = stub.Upload(call.context(), &response);
  // If a write fails, Finish tells why.
  if (WriteValues(first, writer, *stream).ok()) stream->WritesDone();
  RETURN_IF_ERROR(call.Outcome(stream->Finish()));
  holdings_.AddId(constant, first.id());
  return first.id();
}

absl::StatusOr<uint64_t> SessionState::Open(
    const std::shared_ptr<const PoolData>& data, CallLimits limits) {
  if (const auto known = holdings_.FindId(data)) return *known;
  if (!data->files) return PersistedValueIsGone();
  v1::OpenFilesRequest request = *data->files;
  request.set_session(name_);
  request.set_id(++last_id_);
  request.set_timeout_ms(limits.TimeoutMs());
  limits.deadline += kGrace;
  ASSIGN_OR_RETURN(const v1::OpenFilesResponse response,
                   connection_.Ask(&Stub::OpenFiles, request, limits));
  if (response.has_error()) return FromProto(response.error());
  holdings_.AddId(data, request.id());
  return request.id();
}

absl::Status SessionState::WritePoolIds(const Job& job,
                                        const CallLimits& limits,
                                        v1::Program& program) {
  for (const auto& [position, data] : job.pool_data) {
    ASSIGN_OR_RETURN(const uint64_t id, Open(data, limits));
    ASSIGN_OR_RETURN(
        const v1::Instruction with_id,
        ToInstruction("pool.data", {{"id", static_cast<int64_t>(id)}}));
    *program.mutable_instructions(position)->mutable_op() = with_id.op();
    program.add_pool_data(id);
  }
  if (job.persisted != nullptr) {
    const uint64_t id = holdings_.FindId(job.persisted).value_or(0);
    program.mutable_sink()->mutable_persist()->set_id(id);
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Program> SessionState::Prepare(const Job& job,
                                                  const CallLimits& limits) {
  is_used_ = true;
  for (const Holdings::Model& model : job.models) {
    if (!holdings_.HasModel(model)) {
      RETURN_IF_ERROR(SendModel(model->onnx, limits).status());
    }
    holdings_.AddModel(model);
  }
  v1::Program program = job.program;
  RETURN_IF_ERROR(WritePoolIds(job, limits, program));
  const std::set<uint64_t> scattered = ScatteredIds(program);
  std::vector<std::pair<int64_t, int>> by_size;
  for (int i = 0; i < program.constants_size(); ++i) {
    const auto found = job.constants.find(program.constants(i).id());
    if (found == job.constants.end()) continue;
    by_size.emplace_back(InlineBytes(*found->second), i);
  }
  std::ranges::sort(by_size);
  int64_t budget = kChunkBytes;
  for (const auto& [bytes, position] : by_size) {
    v1::Constant& constant = *program.mutable_constants(position);
    const Holdings::Constant& value = job.constants.at(constant.id());
    const bool is_scattered = scattered.contains(constant.id());
    const int64_t most =
        is_scattered ? std::min(budget, kMostInlineScatteredBytes) : budget;
    if (bytes <= std::max(most, kAlwaysInlineBytes)) {
      budget -= bytes;
      RETURN_IF_ERROR(ValueWriter().Add(*value, *constant.mutable_value()));
    } else {
      ASSIGN_OR_RETURN(const uint64_t id, Upload(value, is_scattered, limits));
      constant.set_uploaded(id);
    }
  }
  return program;
}

}  // namespace insitu::sdk::internal
