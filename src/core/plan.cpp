#include "core/plan.hpp"

#include "core/error.hpp"

namespace lamina {

const Candidate& choose(const Candidates& candidates, const Preference& preference) {
  const Candidate* best = nullptr;
  std::string reasons;
  for (const Candidate& candidate : candidates) {
    if (!preference.candidate.empty() && candidate.name != preference.candidate) continue;
    if (!candidate.applies()) {
      reasons += concat("; ", candidate.name, ": ", candidate.refusal);
    } else if (preference.max_workspace_bytes >= 0 &&
               candidate.workspace_bytes > preference.max_workspace_bytes) {
      reasons += concat("; ", candidate.name, ": needs ", candidate.workspace_bytes,
                        " bytes, more than options.max_workspace_bytes");
    } else if (best == nullptr || candidate.seconds < best->seconds) {
      best = &candidate;
    }
  }
  if (best != nullptr) return *best;
  if (!reasons.empty()) fail(LAMINA_UNSUPPORTED, "no kernel applies", reasons);

  std::string names;
  for (const Candidate& candidate : candidates) names += " " + candidate.name;
  fail(LAMINA_INVALID_ARGUMENT, "options.candidate: there is no '", preference.candidate,
       "'; the candidates are", names);
}

}  // namespace lamina
