#include "server/coordinator/pool/output.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "absl/log/log.h"
#include "common/base/errors.h"
#include "common/program/value_codec.h"
#include "server/coordinator/pool/pass_work.h"
#include "server/coordinator/pool/task_messages.h"
#include "server/coordinator/pool/task_scheduler.h"
#include "server/daemon/dialling.h"
#include "server/daemon/relay_frames.h"

namespace insitu {
namespace {

using Step = internal::OutputStep;

constexpr absl::Duration kAbortTimeout = absl::Seconds(5);

class FolderWriter {
 public:
  FolderWriter(PoolMembers& members, const PassRecipe& pass,
               internal::OutputFolder folder, const JobContext& context)
      : members_(members),
        pass_(pass),
        folder_(std::move(folder)),
        context_(context) {}

  absl::StatusOr<int64_t> Write(const std::vector<ColumnSchema>& columns,
                                v1::RunReport& report) {
    RETURN_IF_ERROR(Apply(Step::KIND_BEGIN, {}, context_));
    internal::PoolTask::Write write;
    *write.mutable_folder() = folder_;
    *write.mutable_columns() = ToProtos(columns);
    PassWork work(pass_, {.write = std::move(write)});
    Strings files;
    int64_t total_rows = 0;
    RETURN_IF_ERROR(RunOnPool(members_, work, context_, report,
                              [&](size_t task, const MemberReply& reply) {
                                const int64_t rows =
                                    reply.proto.outputs(0).rows();
                                if (rows > 0)
                                  files.push_back(work.FileOf(task));
                                total_rows += rows;
                                return absl::OkStatus();
                              }));
    // Readers need one for the columns.
    if (files.empty()) files.push_back(work.FileOf(0));
    RETURN_IF_ERROR(Apply(Step::KIND_COMMIT, files, context_));
    return total_rows;
  }

  // Also for a job that has been told to stop.
  void Abort() {
    if (!may_have_begun_) return;
    const StopToken stop(context_.clock.TimeNow() + kAbortTimeout,
                         context_.clock);
    const absl::Status status = Apply(Step::KIND_ABORT, {},
                                      {.cluster = context_.cluster,
                                       .clock = context_.clock,
                                       .stop = stop,
                                       .site_wait = kAbortTimeout,
                                       .analyst = context_.analyst});
    if (!status.ok()) {
      LOG(WARNING) << "hidden files of a failed write may be left at "
                   << ForLog(folder_.path()) << ": "
                   << ForLog(status.message());
    }
  }

 private:
  // Only the workers of pinned rows are sure to reach the folder.
  std::optional<WorkerPin> PinForSteps() const {
    if (pass_.pins.empty()) return std::nullopt;
    for (const std::shared_ptr<PoolMember>& member : members_.List()) {
      const auto pin =
          std::ranges::find(pass_.pins, member->id(), &WorkerPin::member);
      if (pin != pass_.pins.end() &&
          member->state() != PoolMember::State::kLeaving) {
        return *pin;
      }
    }
    return pass_.pins[0];
  }

  absl::Status Apply(Step::Kind kind, const Strings& files,
                     const JobContext& context) {
    internal::PoolRequest request;
    Step& step = *request.mutable_output();
    step.set_kind(kind);
    *step.mutable_folder() = folder_;
    step.mutable_files()->Assign(files.begin(), files.end());
    // An abort must not cross a step that still runs.
    RequestWork work(/*has_effects=*/kind != Step::KIND_ABORT);
    work.Add(std::move(request), absl::StrCat("writing ", folder_.path()),
             PinForSteps());
    v1::RunReport sent;
    const absl::Status status =
        RunOnPool(members_, work, context, sent,
                  [](size_t, const MemberReply&) { return absl::OkStatus(); });
    may_have_begun_ |= !sent.pool().empty();
    return WithPrefix(status, pass_.LineOf());
  }

  PoolMembers& members_;
  const PassRecipe& pass_;
  const internal::OutputFolder folder_;
  const JobContext& context_;
  bool may_have_begun_ = false;
};

absl::StatusOr<internal::PoolTask> TaskOnAnyRows(const PoolPass& pass) {
  absl::Status refusal = PlanError(
      "only a result that is computed row by row from one table of files can "
      "be exported; this one also has rows of another table, of an array or of "
      "a persisted value");
  if (pass.leaves.empty()) return refusal;
  internal::PoolTask task;
  SetStage(pass.stage, task);
  const PoolDataRef& table = pass.leaves[0].data;
  for (const PoolLeaf& leaf : pass.leaves) {
    const std::shared_ptr<const DataOrigin> origin = OriginOf(leaf.data);
    if (origin == nullptr || origin->lineage != nullptr || !leaf.read ||
        leaf.data->fingerprint != table->fingerprint) {
      return refusal;
    }
    SetRead(*leaf.read, 0, *task.add_leaves());
  }
  *task.add_tables()->mutable_columns() = ToProtos(table->columns);
  return task;
}

}  // namespace

absl::StatusOr<int64_t> WritePass(PoolMembers& members, const PassRecipe& pass,
                                  const std::vector<ColumnSchema>& columns,
                                  const v1::Sink::WriteParquet& sink,
                                  const JobContext& context,
                                  v1::RunReport& report) {
  internal::OutputFolder folder;
  folder.set_path(sink.path());
  folder.set_overwrite(sink.overwrite());
  ASSIGN_OR_RETURN(*folder.mutable_token(), UnguessableId());
  FolderWriter writer(members, pass, std::move(folder), context);
  absl::StatusOr<int64_t> rows = writer.Write(columns, report);
  if (!rows.ok()) writer.Abort();
  return rows;
}

absl::StatusOr<Tensor> ExportPass(const PoolPass& pass,
                                  const std::vector<ColumnSchema>& columns) {
  internal::PortableTask portable;
  portable.set_protocol_version(kProtocolVersion);
  internal::PoolTask& task = *portable.mutable_task();
  ASSIGN_OR_RETURN(task, TaskOnAnyRows(pass));
  *task.mutable_write()->mutable_columns() = ToProtos(columns);
  ValueWriter values(/*inline_bytes=*/std::numeric_limits<int64_t>::max());
  for (const Tensor& input : pass.inputs) {
    task.add_inputs();
    RETURN_IF_ERROR(values.Add(input, *portable.add_values()));
  }
  for (const ModelRef& model : pass.models) {
    task.add_models()->set_id(model->id());
    ASSIGN_OR_RETURN(const Tensor file, model->Bytes());
    RETURN_IF_ERROR(values.Add(file, *portable.add_values()));
  }
  std::string bytes;
  if (!portable.SerializeToString(&bytes)) {
    return absl::ResourceExhaustedError(
        "an exported task's operands and models must take less than 2 GiB");
  }
  ASSIGN_OR_RETURN(Tensor file,
                   Tensor::Allocate(DType::kUint8, {std::ssize(bytes)}));
  std::ranges::copy(bytes, file.mutable_data<char>());
  return file;
}

}  // namespace insitu
