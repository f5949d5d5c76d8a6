// The ops of ai.onnx.ml.
#include <algorithm>

#include "server/runtime/trace/rules.h"

namespace insitu::tracing {
namespace {

Placement RowsOfFeatures(const Step& step) {
  if (step[0].rank() > 2) return CannotFollow("its input is not a matrix");
  return KeepBatchAxis(step);
}

// Scaler and Imputer have a parameter for each feature, or one for all.
Placement PerFeature(const Step& step) {
  const bool uniform = std::ranges::all_of(
      step.node.attribute(), [](const onnx::AttributeProto& attribute) {
        return attribute.floats_size() <= 1 && attribute.ints_size() <= 1;
      });
  return uniform ? KeepAnyAxis(step) : KeepBatchAxis(step);
}

Placement ExtractFeatures(const Step& step) {
  const int last = step[0].rank() - 1;
  if (step[0].rows) {
    if (step[0].rows->axis == last) return Mixes("it picks rows by position");
    return KeepAnyAxis(step);
  }
  // The indices are flattened into the last axis of a matrix, or more.
  return Regroup(step[1], std::max(last, 1), 1, 1);
}

Placement JoinFeatures(const Step& step) {
  for (const Fact* input : step.inputs) {
    if (input == nullptr || input->rank() < 2) {
      return Mixes("it takes a vector for the features of a single row");
    }
  }
  return Keep(step, std::vector<Aligned>(step.inputs.size(), {0}), {0});
}

}  // namespace

void AddMlRules(RuleTable& table) {
  table.Add({"Binarizer", "CategoryMapper", "LabelEncoder", "OneHotEncoder"},
            {KeepAnyAxis});
  table.Add({"Imputer", "Scaler"}, {PerFeature});
  table.Add({"LinearClassifier", "LinearRegressor", "Normalizer",
             "SVMClassifier", "SVMRegressor", "TreeEnsemble",
             "TreeEnsembleClassifier", "TreeEnsembleRegressor"},
            {RowsOfFeatures});
  table.Add({"ArrayFeatureExtractor"}, {ExtractFeatures});
  table.Add({"FeatureVectorizer"}, {JoinFeatures});
}

}  // namespace insitu::tracing
