#include "server/worker/pool/portable_task.h"

#include <fstream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "common/base/errors.h"
#include "common/net/link.h"
#include "server/worker/pool/table_rows.h"
#include "server/worker/pool/task_runner.h"

namespace insitu {
namespace {

absl::StatusOr<internal::PortableTask> LoadPortableTask(
    const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream) return PlanError("cannot read the task ", file.string());
  internal::PortableTask portable;
  const bool is_parsed = portable.ParseFromIstream(&stream);
  if (is_parsed && portable.protocol_version() > kProtocolVersion) {
    return absl::UnimplementedError(absl::StrCat(
        file.string(), " has protocol version ", portable.protocol_version(),
        ", but the worker speaks ", kProtocolVersion));
  }
  const internal::PoolTask& task = portable.task();
  if (!is_parsed || portable.protocol_version() != kProtocolVersion ||
      task.tables_size() != 1 || !task.has_write() ||
      portable.values_size() < task.models_size()) {
    return PlanError(file.string(), " is not an exported task");
  }
  return portable;
}

absl::StatusOr<std::vector<Tensor>> DecodeTaskValues(
    const ValueProtos& protos) {
  std::vector<Value> values;
  for (const v1::Value& proto : protos) {
    ASSIGN_OR_RETURN(values.emplace_back(), DecodeInline(proto));
  }
  return TensorsOfTask(values);
}

}  // namespace

absl::Status RunPortableTask(const std::filesystem::path& task_file,
                             const std::filesystem::path& input,
                             const std::filesystem::path& output) {
  ASSIGN_OR_RETURN(internal::PortableTask portable,
                   LoadPortableTask(task_file));
  internal::PoolTask& task = *portable.mutable_task();
  task.set_stage_key("portable");
  ASSIGN_OR_RETURN(std::vector<Tensor> values,
                   DecodeTaskValues(portable.values()));

  std::error_code error;
  const std::filesystem::path rows = std::filesystem::canonical(input, error);
  if (error) {
    return DataError("cannot read ", input.string(), ": ", error.message());
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<PoolFiles> files,
                   PoolFiles::Create({{.path = rows.parent_path()}}, ""));
  const StopToken never;
  internal::InspectFile inspect;
  inspect.mutable_file()->set_path(rows.string());
  inspect.mutable_options()->set_format("arrow");
  ASSIGN_OR_RETURN(const internal::FileLayout layout,
                   files->Inspect(inspect, never));

  // Each row is read once, so nothing is cached.
  ASSIGN_OR_RETURN(const std::unique_ptr<SpillFile> no_disk,
                   SpillFile::Open({}, /*limit_bytes=*/0));
  BlockStore store(/*memory_bytes=*/0, *no_disk);
  std::vector<BlockRef> models;
  for (int i = task.models_size(); i-- > 0; values.pop_back()) {
    task.mutable_models(i)->set_block(absl::StrCat("model ", i));
    models.push_back(store.Attach(task.models(i).block(), values.back()));
  }
  Runtime runtime({}, /*threads=*/1);
  Gpu none;
  TaskRunner runner(store, *files, runtime, none);
  ASSIGN_OR_RETURN(
      const std::unique_ptr<TableWriter> writer,
      WriteArrowFile(output, SchemaFromProto(task.write().columns())));
  const std::string analyst;
  for (const internal::FilePart& part : layout.parts()) {
    *task.mutable_tables(0)->mutable_file() = part;
    task.set_rows(part.rows());
    ASSIGN_OR_RETURN(const TaskResult result,
                     runner.Run({task, analyst, values, never, writer.get()}));
    if (!result.reply.missing_blocks().empty()) {
      return PlanError(task_file.string(), " needs a pool worker's blocks");
    }
  }
  return writer->Finish();
}

}  // namespace insitu
