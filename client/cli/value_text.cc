#include "client/cli/value_text.h"

#include <algorithm>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "absl/time/civil_time.h"
#include "absl/time/time.h"
#include "client/cli/descriptions.h"
#include "client/cli/elements.h"
#include "client/cli/text.h"
#include "common/program/type_proto.h"
#include "insitu/v1/value.pb.h"

namespace insitu::cli {
namespace {

constexpr int64_t kRowsShown = 50;
constexpr int64_t kColumnsShown = 20;

using ItemText = absl::FunctionRef<std::string(int64_t)>;

std::string JoinItems(int64_t count, ItemText item) {
  std::string text;
  for (int64_t i = 0; i < count; ++i) {
    absl::StrAppend(&text, i > 0 ? ", " : "", item(i));
  }
  return text;
}

std::string JsonList(int64_t count, ItemText item) {
  return absl::StrCat("[", JoinItems(count, item), "]");
}

std::string ValuesJson(const std::vector<Value>& values) {
  return JsonList(std::ssize(values),
                  [&](int64_t i) { return ValueJson(values[i]); });
}

std::string ShapeJson(const Shape& shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

std::string CellText(const Column& column, int64_t row, bool json) {
  if (column.missing.data<bool>()[row]) return json ? "null" : "NA";
  const ColumnKind kind = column.schema.kind;
  if (kind == ColumnKind::kBool) {
    return column.values.data<int64_t>()[row] != 0 ? "true" : "false";
  }
  if (kind != ColumnKind::kDate && kind != ColumnKind::kTimestamp) {
    return (json ? ElementJson : ElementText)(column.values, row);
  }
  const int64_t count = column.values.data<int64_t>()[row];
  const std::string text =
      kind == ColumnKind::kDate
          ? absl::FormatCivilTime(absl::CivilDay(1970, 1, 1) + count)
          : absl::FormatTime("%Y-%m-%dT%H:%M:%E*S", absl::FromUnixMicros(count),
                             absl::UTCTimeZone());
  return json ? JsonString(text) : text;
}

std::string ColumnJson(const Column& column) {
  const std::string kind = absl::AsciiStrToLower(absl::StripPrefix(
      v1::ColumnKind_Name(static_cast<int>(column.schema.kind)),
      "COLUMN_KIND_"));
  return absl::StrCat(
      "{\"name\": ", JsonString(column.schema.name), ", \"type\": \"", kind,
      "\", \"data\": ",
      JsonList(column.values.size(),
               [&](int64_t row) { return CellText(column, row, true); }),
      "}");
}

// The start of a value, and whether that is not all of it.
class Excerpt {
 public:
  bool is_cut() const { return is_cut_; }

  std::string Lines(const Value& value) {
    if (const auto* tensor = value.As<Tensor>()) return TensorLines(*tensor);
    if (const auto* table = value.As<Table>()) return TableLines(*table);
    const auto* sequence = value.As<Sequence>();
    if (sequence == nullptr) return "  " + Inline(value) + "\n";
    return Grid(
        {}, std::ssize(sequence->elements), 1,
        [&](int64_t row, int64_t) { return Inline(sequence->elements[row]); });
  }

 private:
  int64_t Shown(int64_t count, int64_t limit) {
    is_cut_ |= count > limit;
    return std::min(count, limit);
  }

  std::string Few(int64_t count, ItemText item) {
    return JoinItems(Shown(count, kColumnsShown), item) +
           (count > kColumnsShown ? ", ..." : "");
  }

  std::string Inline(const Value& value) {
    if (const auto* tensor = value.As<Tensor>()) {
      if (tensor->rank() == 0) return ElementText(*tensor, 0);
      return absl::StrCat(
          "[",
          Few(tensor->size(),
              [&](int64_t i) { return ElementText(*tensor, i); }),
          "]",
          tensor->rank() > 1 ? " in shape " + ShapeText(tensor->shape()) : "");
    }
    if (const auto* sparse = value.As<SparseTensor>()) {
      return Inline(sparse->values) + " at " + Inline(sparse->indices);
    }
    if (const auto* sequence = value.As<Sequence>()) {
      auto element = [&](int64_t i) { return Inline(sequence->elements[i]); };
      return "[" + Few(std::ssize(sequence->elements), element) + "]";
    }
    if (const auto* map = value.As<Map>()) {
      auto entry = [&](int64_t i) {
        return ElementText(map->keys, i) + ": " + Inline(map->values[i]);
      };
      return "{" + Few(std::ssize(map->values), entry) + "}";
    }
    const auto* optional = value.As<Optional>();
    if (optional == nullptr) return "a table";
    return optional->value == nullptr ? "none" : Inline(*optional->value);
  }

  std::string Grid(const Row& header, int64_t row_count, int64_t column_count,
                   absl::FunctionRef<std::string(int64_t, int64_t)> cell) {
    const int64_t columns = Shown(column_count, kColumnsShown);
    std::vector<Row> rows;
    for (int64_t i = header.empty() ? 0 : -1; i < Shown(row_count, kRowsShown);
         ++i) {
      Row& row = rows.emplace_back(1);  // The empty cell indents.
      for (int64_t j = 0; j < columns; ++j) {
        row.push_back(i < 0 ? header[j] : cell(i, j));
      }
      if (columns < column_count) row.emplace_back("...");
    }
    return Tabulate(std::move(rows)) +
           (row_count > kRowsShown ? "  ...\n" : "");
  }

  // A line for each run of the last axis.
  std::string TensorLines(const Tensor& tensor) {
    if (tensor.size() == 0) return "";
    const int64_t width = tensor.rank() == 0 ? 1 : tensor.shape().back();
    return Grid({}, tensor.size() / width, width, [&](int64_t i, int64_t j) {
      return ElementText(tensor, i * width + j);
    });
  }

  std::string TableLines(const Table& table) {
    Row names;
    for (const Column& column : table.columns) {
      names.push_back(column.schema.name);
    }
    if (names.empty()) return "";
    return Grid(names, table.columns[0].values.size(), std::ssize(names),
                [&](int64_t i, int64_t j) {
                  return CellText(table.columns[j], i, /*json=*/false);
                });
  }

  bool is_cut_ = false;
};

}  // namespace

std::string ValueText(std::string_view name, const Value& value) {
  Excerpt excerpt;
  const std::string lines = excerpt.Lines(value);
  return absl::StrCat(
      Printable(name), ": ",
      value.As<Table>() ? "table" : Printable(OnnxTypeText(TypeOf(value))),
      "\n", lines,
      excerpt.is_cut() ? "  (shortened; --json and --save give all)\n" : "");
}

std::string ValueJson(const Value& value) {
  if (const auto* tensor = value.As<Tensor>()) {
    return absl::StrCat(
        R"({"kind": "tensor", "dtype": ")", tensor->dtype(), R"(", "shape": )",
        ShapeJson(tensor->shape()), R"(, "data": )",
        JsonList(tensor->size(),
                 [&](int64_t i) { return ElementJson(*tensor, i); }),
        "}");
  }
  if (const auto* sparse = value.As<SparseTensor>()) {
    return absl::StrCat(R"({"kind": "sparse_tensor", "shape": )",
                        ShapeJson(sparse->shape), R"(, "values": )",
                        ValueJson(sparse->values), R"(, "indices": )",
                        ValueJson(sparse->indices), "}");
  }
  if (const auto* sequence = value.As<Sequence>()) {
    return absl::StrCat(R"({"kind": "sequence", "elements": )",
                        ValuesJson(sequence->elements), "}");
  }
  if (const auto* map = value.As<Map>()) {
    return absl::StrCat(
        R"({"kind": "map", "keys": )",
        JsonList(map->keys.size(),
                 [&](int64_t i) { return ElementJson(map->keys, i); }),
        R"(, "values": )", ValuesJson(map->values), "}");
  }
  if (const auto* optional = value.As<Optional>()) {
    return absl::StrCat(
        R"({"kind": "optional", "value": )",
        optional->value == nullptr ? "null" : ValueJson(*optional->value), "}");
  }
  const std::vector<Column>& columns = value.As<Table>()->columns;
  return absl::StrCat(
      R"({"kind": "table", "columns": )",
      JsonList(std::ssize(columns),
               [&](int64_t i) { return ColumnJson(columns[i]); }),
      "}");
}

}  // namespace insitu::cli
