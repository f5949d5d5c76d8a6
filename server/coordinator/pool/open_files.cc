#include "server/coordinator/pool/open_files.h"

#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "common/base/errors.h"
#include "common/base/sha256.h"
#include "common/program/stable_bytes.h"
#include "common/program/value_codec.h"
#include "server/coordinator/pool/file_columns.h"
#include "server/coordinator/pool/lineage.h"
#include "server/coordinator/pool/task_scheduler.h"

namespace insitu {
namespace {

constexpr size_t kMaxPartitions = 1'000'000;
// So that no sum of rows or of their bytes overflows.
constexpr int64_t kMaxPartitionRows = int64_t{1} << 36;

struct FoundFile {
  internal::PoolFile file;
  std::optional<WorkerPin> pin;
};
using FoundFiles = std::vector<FoundFile>;

absl::Status CheckPartitionCount(size_t count) {
  if (count <= kMaxPartitions) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "a table can have at most ", kMaxPartitions, " files or partitions"));
}

// Of several with that name, the last to join.
std::optional<WorkerPin> PinTo(const std::string& name,
                               const PoolMemberList& members,
                               const std::string& analyst) {
  std::optional<WorkerPin> pin;
  for (const std::shared_ptr<PoolMember>& member : members) {
    if (member->name() == name && member->WorksFor(analyst)) {
      pin = {member->id(), name};
    }
  }
  return pin;
}

absl::StatusOr<FoundFiles> PinnedFiles(const PoolMemberList& members,
                                       const v1::OpenFilesRequest& request,
                                       const std::string& analyst) {
  FoundFiles found;
  std::set<std::pair<std::string, std::string>> seen;
  for (const v1::OpenFilesRequest::Pinned& pinned : request.pinned()) {
    if (pinned.path().empty()) return PlanError("a pinned file has no path");
    if (!seen.emplace(pinned.worker(), pinned.path()).second) continue;
    FoundFile& added = found.emplace_back();
    added.file.set_path(pinned.path());
    added.pin = PinTo(pinned.worker(), members, analyst);
    if (!added.pin) return PartitionsLostError(pinned.path(), pinned.worker());
  }
  return found;
}

absl::StatusOr<FoundFiles> MatchingFiles(PoolMembers& members,
                                         const v1::OpenFilesRequest& request,
                                         const JobContext& context) {
  RequestWork work;
  for (const std::string& pattern : request.patterns()) {
    internal::PoolRequest list;
    list.mutable_list()->set_pattern(pattern);
    list.mutable_list()->set_format(request.options().format());
    *list.mutable_list()->mutable_missing() = request.options().missing();
    work.Add(std::move(list), absl::StrCat("the search for ", pattern));
  }
  FoundFiles found;
  std::set<std::string> seen;
  v1::RunReport unused;
  RETURN_IF_ERROR(RunOnPool(
      members, work, context, unused, [&](size_t task, MemberReply reply) {
        if (reply.proto.files().empty()) {
          return DataError("no file matches ",
                           request.patterns(static_cast<int>(task)));
        }
        for (internal::PoolFile& file : *reply.proto.mutable_files()) {
          if (seen.insert(file.path()).second) {
            found.push_back({std::move(file)});
          }
        }
        return CheckPartitionCount(found.size());
      }));
  return found;
}

absl::Status AddParts(const FoundFile& found, internal::FileLayout& layout,
                      DataOrigin& origin) {
  for (internal::FilePart& part : *layout.mutable_parts()) {
    if (part.rows() <= 0 || part.rows() > kMaxPartitionRows ||
        (!found.pin && part.file().path() != found.file.path())) {
      return absl::InternalError(absl::StrCat(
          "a pool worker gave an invalid partition of ", found.file.path()));
    }
    origin.rows.push_back(part.rows());
    origin.parts.push_back(std::move(part));
    if (found.pin) origin.pins.push_back(*found.pin);
  }
  return CheckPartitionCount(origin.parts.size());
}

absl::Status InspectFiles(PoolMembers& members, const FoundFiles& files,
                          const v1::FileOptions& options,
                          const JobContext& context, DataOrigin& origin) {
  RequestWork work;
  for (const FoundFile& found : files) {
    internal::PoolRequest inspect;
    *inspect.mutable_inspect()->mutable_file() = found.file;
    *inspect.mutable_inspect()->mutable_options() = options;
    work.Add(std::move(inspect), absl::StrCat("opening ", found.file.path()),
             found.pin);
  }
  FileColumns whole(options.format() == "csv" ? FileColumns::Kinds::kInferred
                                              : FileColumns::Kinds::kStored);
  v1::RunReport unused;
  RETURN_IF_ERROR(RunOnPool(
      members, work, context, unused,
      [&](size_t task, MemberReply reply) -> absl::Status {
        std::vector<ColumnSchema> columns;
        for (const v1::ColumnSchema& column : reply.proto.layout().columns()) {
          columns.push_back(FromProto(column));
        }
        RETURN_IF_ERROR(whole.Add(files[task].file.path(), columns));
        RETURN_IF_ERROR(whole.AddDecimalMark(files[task].file.path(),
                                             reply.proto.layout().decimal()));
        return AddParts(files[task], *reply.proto.mutable_layout(), origin);
      }));
  origin.columns = whole.columns();
  origin.row_bytes = std::ssize(origin.columns) * SizeOf(DType::kFloat64);
  if (origin.rows.empty()) {
    origin.rows = {0};
    if (files[0].pin) origin.pins = {*files[0].pin};
  }
  return absl::OkStatus();
}

std::string FingerprintOf(const DataOrigin& origin,
                          const v1::FileOptions& options) {
  Fields fields("insitu pool files 1");
  fields.Add(StableBytes(options)).Add(origin.columns.size());
  for (const ColumnSchema& column : origin.columns) {
    fields.Add(column.name)
        .Add(static_cast<uint64_t>(column.kind))
        .Add(column.arrow_type);
  }
  fields.Add(origin.parts.size());
  for (const internal::FilePart& part : origin.parts) {
    fields.Add(part.file().path()).Add(part.file().version()).Add(part.rows());
  }
  for (const WorkerPin& pin : origin.pins) fields.Add(pin.name);
  return Sha256Hex(fields.bytes());
}

std::string TableName(const v1::OpenFilesRequest& request) {
  // Pinned files are an executor's own, and their paths mean nothing to a user.
  if (request.patterns().empty()) return "the Spark DataFrame";
  const int others = request.patterns_size() - 1;
  std::string name = request.patterns(0);
  if (others > 0) absl::StrAppend(&name, " and ", others, " more");
  return name;
}

}  // namespace

absl::StatusOr<PoolDataRef> OpenPoolFiles(PoolMembers& members, BlockKeys& keys,
                                          const v1::OpenFilesRequest& request,
                                          const JobContext& context) {
  if (request.patterns().empty() == request.pinned().empty()) {
    return PlanError("name either patterns or pinned files");
  }
  RETURN_IF_ERROR(
      CheckPartitionCount(request.patterns_size() + request.pinned_size()));
  ASSIGN_OR_RETURN(const FoundFiles files,
                   request.patterns().empty()
                       ? PinnedFiles(members.List(), request, context.analyst)
                       : MatchingFiles(members, request, context));
  const auto origin = std::make_shared<DataOrigin>(keys.NewFamily());
  RETURN_IF_ERROR(
      InspectFiles(members, files, request.options(), context, *origin));
  PoolDataInfo described;
  described.fingerprint = FingerprintOf(*origin, request.options());
  described.name = TableName(request);
  described.columns = origin->columns;
  return std::make_shared<const PoolData>(described, origin);
}

}  // namespace insitu
