#include "server/runtime/trace/quirks.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace insitu::tracing {
namespace {

using MaybeQuirk = std::optional<Quirk>;

// As a double, so that no attribute can overflow the sums below.
double Entry(const Step& step, const std::string& name, int index,
             double fallback) {
  const auto& list = step.Attribute(name).ints();
  return index < list.size() ? static_cast<double>(list[index]) : fallback;
}

bool AnyBut(const Step& step, const std::string& name, int64_t usual) {
  const auto& list = step.Attribute(name).ints();
  return std::ranges::count(list, usual) != list.size();
}

// One spatial axis of a convolution or a pool.
struct Window {
  double length;
  double span;
  double stride;
  double padding;
};

Window WindowOn(const Step& step, int axis, int axes, int64_t length,
                double kernel) {
  return {static_cast<double>(length),
          (kernel - 1) * Entry(step, "dilations", axis, 1) + 1,
          Entry(step, "strides", axis, 1),
          Entry(step, "pads", axis, 0) + Entry(step, "pads", axes + axis, 0)};
}

MaybeQuirk TransposedWindowQuirk(const Step& step, int axis, Window window,
                                 bool same) {
  const double extra = Entry(step, "output_padding", axis, 0);
  if (extra < 0 || extra >= window.stride ||
      (same && (extra != 0 || window.span < window.stride))) {
    return Quirk{"output padding that its strides do not explain", true};
  }
  if (!step.Find("output_shape")) return std::nullopt;
  const double asked = Entry(step, "output_shape", axis, 0);
  if (step.Attribute("output_shape").ints_size() != step[0].rank() - 2 ||
      asked < window.length ||
      asked > (window.length - 1) * window.stride + window.span + extra) {
    return Quirk{"an output_shape that does not fit its input", true};
  }
  return std::nullopt;
}

MaybeQuirk WindowQuirk(const Step& step) {
  const std::string& mode = step.Attribute("auto_pad").s();
  const bool same = mode.starts_with("SAME");
  const bool pool = step.op().ends_with("Pool");
  if (mode != "NOTSET" &&
      ((!same && mode != "VALID") || AnyBut(step, "pads", 0) ||
       (same && step.Find("pads")) || step.Int("ceil_mode") != 0 ||
       (pool && AnyBut(step, "dilations", 1)))) {
    return Quirk{"auto_pad beside pads, ceil_mode or a pool's dilations",
                 step.Find("output_shape") != nullptr};
  }
  const int weights = step.op() == "QLinearConv" ? 3 : 1;
  if (!step[0].IsSized() ||
      (!pool &&
       (!step[weights].IsSized() || step[weights].rank() != step[0].rank()))) {
    return std::nullopt;
  }
  const int axes = step[0].rank() - 2;
  for (int axis = 0; axis < axes; ++axis) {
    // The rule refuses this, with a better reason.
    if (step[0].Length(axis + 2).per_row) continue;
    const double kernel =
        pool ? Entry(step, "kernel_shape", axis, 1)
             : static_cast<double>((*step[weights].shape)[axis + 2]);
    const Window window =
        WindowOn(step, axis, axes, (*step[0].shape)[axis + 2], kernel);
    if (step.op() == "ConvTranspose") {
      if (MaybeQuirk quirk = TransposedWindowQuirk(step, axis, window, same)) {
        return quirk;
      }
    } else if (!same && window.span > window.length + window.padding) {
      return Quirk{"a window that is larger than its input"};
    }
  }
  return std::nullopt;
}

MaybeQuirk Col2ImQuirk(const Step& step) {
  const auto image = step[1].Integers();
  const auto block = step[2].Integers();
  if (!step[0].IsSized() || step[0].rank() != 3 || !image || !block ||
      image->size() != block->size()) {
    return std::nullopt;
  }
  const int axes = static_cast<int>(image->size());
  double blocks = 1;
  for (int axis = 0; axis < axes; ++axis) {
    const Window window = WindowOn(step, axis, axes, (*image)[axis],
                                   static_cast<double>((*block)[axis]));
    const double slack = window.length + window.padding - window.span;
    blocks *= slack < 0 ? 0 : std::floor(slack / window.stride) + 1;
  }
  if (blocks == static_cast<double>(step[0].shape->back())) return std::nullopt;
  return Quirk{"a number of blocks that does not fit the image"};
}

MaybeQuirk PadQuirk(const Step& step) {
  const std::string& mode = step.Attribute("mode").s();
  const auto pads = step.List("pads", 1);
  if (mode == "constant" || !step[0].IsSized() || !pads) return std::nullopt;
  const auto axes = step.Axes(3, step[0].rank());
  if (!axes) return std::nullopt;
  const size_t count = axes->empty() ? step[0].rank() : axes->size();
  for (size_t i = 0; i < pads->size() && count > 0; ++i) {
    const int64_t axis = axes->empty() ? i % count : (*axes)[i % count];
    const int64_t length = (*step[0].shape)[axis];
    const int64_t pad = (*pads)[i];
    if (pad == 0 || step[0].Length(axis).per_row) continue;
    if (pad < 0 || length == 0 || (mode == "reflect" && pad >= length) ||
        (mode == "wrap" && pad > length)) {
      return Quirk{"pads that are negative or longer than what they copy"};
    }
  }
  return std::nullopt;
}

MaybeQuirk SliceQuirk(const Step& step) {
  const auto ranges = step[0].shape ? SliceRanges(step) : std::nullopt;
  if (!ranges) return std::nullopt;
  for (const SliceRange& range : *ranges) {
    if (range.stride < 0 &&
        (range.end.factor == INT32_MAX || range.end.factor == INT64_MAX)) {
      return Quirk{"a backward slice that ends at the largest integer"};
    }
  }
  return std::nullopt;
}

MaybeQuirk GatherNdQuirk(const Step& step) {
  if (!step[0].IsSized() || !step[1].IsSized()) return std::nullopt;
  const int64_t batch = std::min<int64_t>(
      {step.Int("batch_dims"), step[0].rank(), step[1].rank()});
  for (int axis = 0; axis < batch; ++axis) {
    if (step[0].Length(axis) != step[1].Length(axis)) {
      return Quirk{"batch axes of different lengths"};
    }
  }
  return std::nullopt;
}

MaybeQuirk ResizeQuirk(const Step& step) {
  const auto& axes = step.Attribute("axes").ints();
  if (std::ranges::any_of(axes, [](int64_t axis) { return axis < 0; }) ||
      step.Attribute("coordinate_transformation_mode").s() ==
          "tf_crop_and_resize") {
    return Quirk{"negative axes or tf_crop_and_resize"};
  }
  const std::optional<Elements> scales = ResizeScales(step);
  if (!scales || !step[0].IsSized()) return std::nullopt;
  for (int i = 0; i < std::ssize(*scales); ++i) {
    const int64_t axis = i < axes.size() ? axes[i] : i;
    if (axis >= step[0].rank()) break;
    const int64_t length = (*step[0].shape)[axis];
    const float scale = (*scales)[i].real;
    if (std::floor(static_cast<float>(length) * scale) !=
        std::floor(static_cast<double>(length) * scale)) {
      return Quirk{"a scale whose result depends on rounding"};
    }
  }
  return std::nullopt;
}

MaybeQuirk AttentionQuirk(const Step& step) {
  if (!step.Has(3) || !step[3].IsSized()) return std::nullopt;
  auto steps = [&step](int input) -> int64_t {
    if (!step.Has(input) || !step[input].shape || step[input].rank() < 2)
      return 0;
    return (*step[input].shape)[step[input].rank() - 2];
  };
  if (step[3].rank() > 1 && steps(3) == steps(0) &&
      step[3].shape->back() == steps(1) + steps(4)) {
    return std::nullopt;
  }
  return Quirk{"a mask that lacks an entry for each query and key"};
}

int64_t ClassCount(const Step& step) {
  return step.Attribute("classlabels_strings").strings_size() +
         step.Attribute("classlabels_ints").ints_size() +
         step.Attribute("classlabels_int64s").ints_size();
}

// Whether the attributes of an ML op describe rows of `width` features.
bool TakesFeatures(const Step& step, int64_t width) {
  const std::string& op = step.op();
  auto count = [&step](const std::string& name) -> int64_t {
    const onnx::AttributeProto& list = step.Attribute(name);
    return list.floats_size() + list.ints_size() + list.strings_size();
  };
  auto has_vectors = [&](const std::string& name, double vectors) {
    return static_cast<double>(count(name)) ==
           vectors * static_cast<double>(width);
  };
  if (op.starts_with("TreeEnsemble")) {
    return std::ranges::all_of(
        step.Attribute("nodes_featureids").ints(),
        [width](int64_t feature) { return feature >= 0 && feature < width; });
  }
  const int64_t classes = ClassCount(step);
  int64_t linear = 1;
  if (op == "LinearRegressor") linear = step.Int("targets");
  if (op == "LinearClassifier") linear = count("intercepts");
  if (op == "SVMClassifier") {
    if (classes < 2) return false;
    if (count("vectors_per_class") > 0 &&
        count("vectors_per_class") != classes) {
      return false;
    }
    linear = classes;
  }
  const auto& per_class = step.Attribute("vectors_per_class").ints();
  const double supports =
      std::accumulate(per_class.begin(), per_class.end(),
                      static_cast<double>(step.Int("n_supports")));
  return supports > 0
             ? has_vectors("support_vectors", supports)
             : has_vectors("coefficients", static_cast<double>(linear));
}

MaybeQuirk MlQuirk(const Step& step) {
  if (step.op().ends_with("Classifier") && ClassCount(step) <= 2 &&
      step.Attribute("post_transform").s() == "PROBIT") {
    return Quirk{"PROBIT for two classes"};
  }
  if (!step[0].IsSized() || step[0].rank() != 2 || step[0].Length(1).per_row ||
      TakesFeatures(step, step[0].shape->back())) {
    return std::nullopt;
  }
  return Quirk{"attributes that do not fit the number of features or classes"};
}

}  // namespace

std::optional<Quirk> FindQuirk(const Step& step) {
  for (const char* flag : {"allowzero", "ceil_mode", "inverse", "keepdims",
                           "layout", "noop_with_empty_axes", "onesided"}) {
    if (step.Int(flag) != 0 && step.Int(flag) != 1) {
      return Quirk{"a flag that is neither 0 nor 1", true};
    }
  }
  const std::string& op = step.op();
  if (step.Find("auto_pad")) return WindowQuirk(step);
  if (op == "Attention") return AttentionQuirk(step);
  if (op == "Col2Im") return Col2ImQuirk(step);
  if (op == "GatherND") return GatherNdQuirk(step);
  if (op == "Pad") return PadQuirk(step);
  if (op == "Resize" || op == "Upsample") return ResizeQuirk(step);
  if (op == "Slice") return SliceQuirk(step);
  if (step.schema.domain() == onnx::AI_ONNX_ML_DOMAIN &&
      step.Find("post_transform")) {
    return MlQuirk(step);
  }
  if (op == "Squeeze" && (step.Has(1) || step.Find("axes")) &&
      step.List("axes", 1) == std::vector<int64_t>{}) {
    return Quirk{"an empty list of axes", true};
  }
  if (op == "STFT" && step[0].shape && step[0].rank() == 3 &&
      step[0].shape->back() != 1) {
    return Quirk{"a complex signal"};
  }
  if (op == "ReverseSequence" || (op == "RNN" && step.Has(4))) {
    const auto lengths = step[op == "RNN" ? 4 : 1].Integers();
    if (!lengths || std::ranges::count(*lengths, 0) > 0) {
      return Quirk{"sequence lengths that may be 0"};
    }
  }
  return std::nullopt;
}

}  // namespace insitu::tracing
