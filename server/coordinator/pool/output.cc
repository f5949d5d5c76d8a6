#include "server/coordinator/pool/output.h"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <utility>

#include "absl/log/log.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "common/base/errors.h"
#include "common/program/value_codec.h"
#include "server/coordinator/pool/pass_work.h"
#include "server/coordinator/pool/task_messages.h"
#include "server/coordinator/pool/task_scheduler.h"
#include "server/daemon/log_text.h"
#include "server/daemon/unguessable_id.h"

namespace insitu {
namespace {

using Step = internal::OutputStep;

// Less than a client waits beyond its job's timeout.
constexpr absl::Duration kAbortTimeout = absl::Seconds(3);
// For an abort that nobody waits for.
constexpr absl::Duration kLateAbortTimeout = absl::Minutes(10);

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
    absl::StatusOr<int64_t> rows = BeginToCommit(columns, report);
    // An abort must not cross a commit that still runs.
    if (AbortAfterwards(unanswered_[Step::KIND_COMMIT])) return rows;
    if (!rows.ok()) Abort();
    // A late one would make the hidden folder again.
    AbortAfterwards(unanswered_[Step::KIND_BEGIN]);
    return rows;
  }

 private:
  using NamesByMember = std::map<uint64_t, std::string>;

  absl::StatusOr<int64_t> BeginToCommit(
      const std::vector<ColumnSchema>& columns, v1::RunReport& report) {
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
    RETURN_IF_ERROR(Commit(files));
    return total_rows;
  }

  absl::Status Commit(const Strings& files) {
    absl::Status status = Apply(Step::KIND_COMMIT, files, context_);
    const NamesByMember& silent = unanswered_[Step::KIND_COMMIT];
    if (status.ok() || silent.empty()) return status;
    const auto name = [](std::string* out, const auto& entry) {
      out->append(entry.second);
    };
    return WithDetail(
        absl::Status(
            status.code(),
            absl::StrCat(
                absl::StripSuffix(status.message(), "."), ". The folder `",
                folder_.path(),
                "` may still appear, complete: the commit was sent to ",
                absl::StrJoin(silent, ", ", name),
                ", and no answer has come.")),
        DetailOf(status));
  }

  // Has those workers abort once they have answered. False if none is online.
  bool AbortAfterwards(const NamesByMember& workers) {
    bool is_any_online = false;
    for (const std::shared_ptr<PoolMember>& member : members_.List()) {
      if (!workers.contains(member->id()) || member->has_ended()) continue;
      internal::PoolRequest request = RequestFor(Step::KIND_ABORT, {});
      request.set_analyst(context_.analyst);
      request.set_deadline_ms(absl::ToInt64Milliseconds(kLateAbortTimeout));
      member->SendAfterwards(std::move(request));
      is_any_online = true;
    }
    return is_any_online;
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

  internal::PoolRequest RequestFor(Step::Kind kind,
                                   const Strings& files) const {
    internal::PoolRequest request;
    Step& step = *request.mutable_output();
    step.set_kind(kind);
    *step.mutable_folder() = folder_;
    step.mutable_files()->Assign(files.begin(), files.end());
    return request;
  }

  absl::Status Apply(Step::Kind kind, const Strings& files,
                     const JobContext& context) {
    RequestWork work({.assumed_duration = absl::ZeroDuration(),
                      .has_effects = kind == Step::KIND_COMMIT});
    work.Add(RequestFor(kind, files), absl::StrCat("writing ", folder_.path()),
             PinForSteps());
    v1::RunReport sent;
    const absl::Status status =
        RunOnPool(members_, work, context, sent,
                  [](size_t, const MemberReply&) { return absl::OkStatus(); });
    may_have_begun_ |= !sent.pool().empty();
    unanswered_[kind] = work.unanswered();
    return WithPrefix(status, pass_.LineOf());
  }

  PoolMembers& members_;
  const PassRecipe& pass_;
  const internal::OutputFolder folder_;
  const JobContext& context_;
  bool may_have_begun_ = false;
  std::map<Step::Kind, NamesByMember> unanswered_;
};

absl::StatusOr<internal::PoolTask> TaskOnAnyRows(const PoolPass& pass) {
  absl::Status refusal = PlanError(
      "only a result that is computed row by row from one table of files can "
      "be exported. Rows that are picked by position or gathered, as by a "
      "slice, a sort or a running sum, are not row-wise; nor are rows of an "
      "array, a persisted value or a second table");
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
  OpenWrites& writes = members.writes();
  JobContext stoppable = context;
  stoppable.check_analyst = [&] {
    return writes.must_stop
               ? absl::UnavailableError("the coordinator is stopping")
               : context.check_analyst();
  };
  ++writes.count;
  absl::StatusOr<int64_t> rows =
      FolderWriter(members, pass, std::move(folder), stoppable)
          .Write(columns, report);
  --writes.count;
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
