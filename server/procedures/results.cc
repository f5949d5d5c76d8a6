#include "server/procedures/results.h"

#include <algorithm>
#include <cmath>

namespace insitu::procedures {
namespace {

Tensor FlagTensor(const std::vector<bool>& flags) {
  Tensor tensor = Tensor::Allocate(DType::kBool, {std::ssize(flags)}).value();
  std::ranges::copy(flags, tensor.mutable_data<bool>());
  return tensor;
}

}  // namespace

ResultTable& ResultTable::Add(std::string column, ColumnKind kind,
                              Tensor values) {
  std::vector<bool> missing(values.size());
  for (size_t i = 0; kind == ColumnKind::kFloat && i < missing.size(); ++i) {
    missing[i] = std::isnan(values.data<double>()[i]);
  }
  table_.columns.push_back(
      {{std::move(column), kind}, std::move(values), FlagTensor(missing)});
  return *this;
}

ResultTable& ResultTable::Numbers(std::string column,
                                  absl::Span<const double> values) {
  return Add(std::move(column), ColumnKind::kFloat, Tensor::Vector(values));
}

ResultTable& ResultTable::Integers(std::string column,
                                   absl::Span<const int64_t> values) {
  return Add(std::move(column), ColumnKind::kInteger, Tensor::Vector(values));
}

ResultTable& ResultTable::Texts(std::string column, const Strings& values) {
  return Add(std::move(column), ColumnKind::kString,
             Tensor::Vector<std::string>(values));
}

ResultTable& ResultTable::Flags(std::string column,
                                const std::vector<bool>& values) {
  const Ints numbers(values.begin(), values.end());
  return Add(std::move(column), ColumnKind::kBool,
             Tensor::Vector<int64_t>(numbers));
}

}  // namespace insitu::procedures
