#include "insitu/table.h"

#include "client/cpp/lazy/access.h"
#include "client/cpp/lazy/recording.h"
#include "common/ops/catalogue.h"

namespace insitu::sdk {
namespace {

template <typename Lazy>
Lazy TableOp(const char* name, absl::Span<const Operand> inputs,
             Attributes attributes, Line line) {
  return internal::Access::Make<Lazy>({internal::Record(
      {name, std::string(kDomain)}, inputs, std::move(attributes), line)});
}

Attributes SourceAttributes(std::string_view dataset,
                            const SiteChoice& choice) {
  Attributes attributes = {{"dataset", std::string(dataset)}};
  if (choice.sites) attributes.emplace_back("sites", *choice.sites);
  if (!choice.exclude.empty()) {
    attributes.emplace_back("exclude", choice.exclude);
  }
  return attributes;
}

}  // namespace

Table::Table(std::string_view dataset, const SiteChoice& choice, Line line)
    : Table(TableOp<Table>("table", {}, SourceAttributes(dataset, choice),
                           line)) {}

Table Table::Select(const Strings& columns, Line line) const {
  return TableOp<Table>("table.select", {*this}, {{"columns", columns}}, line);
}

Table Table::Filter(const Array& mask, Line line) const {
  return TableOp<Table>("table.filter", {*this, mask}, {}, line);
}

Table Table::DropNa(const Strings& columns, Line line) const {
  Attributes attributes;
  if (!columns.empty()) attributes.emplace_back("columns", columns);
  return TableOp<Table>("table.dropna", {*this}, std::move(attributes), line);
}

Table Table::Assign(std::string_view name, const Operand& values,
                    Line line) const {
  return TableOp<Table>("table.assign", {*this, values},
                        {{"name", std::string(name)}}, line);
}

Table Table::GroupSum(const Strings& keys, const Strings& columns,
                      Line line) const {
  return TableOp<Table>("table.group_sum", {*this},
                        {{"keys", keys}, {"columns", columns}}, line);
}

Table Table::Breakpoint(const std::string& when, Line line) const {
  return TableOp<Table>("breakpoint", {*this}, {{"when", when}}, line);
}

Array Table::Column(std::string_view name, Line line) const {
  return TableOp<Array>("table.column", {*this}, {{"name", std::string(name)}},
                        line);
}

Array Table::ToArray(Line line) const {
  return TableOp<Array>("table.to_array", {*this}, {}, line);
}

Array Table::Count(Line line) const {
  return TableOp<Array>("table.count", {*this}, {}, line);
}

}  // namespace insitu::sdk
