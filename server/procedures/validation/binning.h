// Counts of a model's rows by their prediction and their outcome.
#ifndef SERVER_PROCEDURES_VALIDATION_BINNING_H_
#define SERVER_PROCEDURES_VALIDATION_BINNING_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/procedures/procedure.h"
#include "server/procedures/validation/scores.h"

namespace insitu::procedures {

enum class BinUse : uint8_t {
  kRanking,      // A bin holds its lower edge.
  kCalibration,  // It holds its upper edge, and its predictions are added up.
};

// The rows of one bin that have one outcome.
struct ScoreCell {
  int64_t low = 0;
  int64_t high = 0;
  bool partial = false;
  // For calibration: the rows that no site withheld, and their predictions.
  double released = 0;
  double sum = 0;
};

struct ScoreBin {
  double from = 0;
  double to = 0;
  ScoreCell others;
  ScoreCell events;
};

// Gives the edge below a bin, from its position and the number of bins.
using EdgeRule = absl::FunctionRef<double(double, double)>;

// A step for each number of bins that may be needed, since a site approves a
// stage with its shapes.
class Binning {
 public:
  // The option of that name gives the number of bins, or leaves Count to choose
  // among `choices`, which fall. `call` must outlive the result.
  static absl::StatusOr<Binning> Declare(ProcedureCall& call,
                                         const Scores& scores, BinUse use,
                                         const std::string& option,
                                         Ints choices);

  // Tries the choices from the first that is at most `most`, or else the last,
  // for as long as a site would have to withhold most of its rows. Edges that
  // do not rise, or are outside (0, 1), are skipped.
  absl::StatusOr<std::vector<ScoreBin>> Count(double most,
                                              EdgeRule edge_at) const;

 private:
  struct Choice {
    int64_t bins = 0;
    Step step;
  };

  Binning() = default;

  absl::StatusOr<std::vector<ScoreBin>> CountWith(const Choice& choice,
                                                  EdgeRule edge_at) const;

  ProcedureCall* call_ = nullptr;
  BinUse use_ = BinUse::kRanking;
  std::string option_;
  std::vector<Choice> choices_;
};

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_VALIDATION_BINNING_H_
