#include "api/planner.hpp"

#include <climits>

#include "core/environment.hpp"
#include "core/lru_cache.hpp"
#include "core/parallel.hpp"
#include "ops/elementwise.hpp"

template <>
inline constexpr size_t lamina::api::first_size<lamina_plan_options> = offsetof(lamina_plan_options,
                                                                                operand_names);

namespace lamina::api {
namespace {

constexpr size_t max_cached_plans = 2048;

// A plan counts once for each 128 KiB of its tables, which keeps all of them within 256 MiB, except
// that there is always room for eight plans.
size_t cache_weight(int64_t table_bytes) {
  return std::clamp<size_t>(ceil_div(table_bytes, 128 << 10), 1, max_cached_plans / 8);
}

// Never destroyed, since plans hold kernels whose drivers may be gone by then.
LruCache<const Plan>& plan_cache() {
  static auto* const cache = new LruCache<const Plan>(max_cached_plans);
  return *cache;
}

lamina_plan_options read_options(const lamina_plan_options* options) {
  if (options == nullptr) return LAMINA_PLAN_OPTIONS_INIT;
  return read_struct(options, "options");
}

std::string cache_key(const Request& request, Device& device, std::string_view descriptor,
                      const Signature& signature, const Preference& preference) {
  const std::array<int64_t, 2> settings = {device.accelerator() == nullptr ? num_threads() : 0,
                                           preference.max_workspace_bytes};
  std::string key;
  key.reserve(512);
  key.append(request.operation).append(" ").append(device.name()).append(" ").append(descriptor);
  key.append(reinterpret_cast<const char*>(settings.data()), sizeof settings);
  signature.append_to_key(key);
  return key.append(preference.candidate);
}

// A tuned choice gives way when it no longer applies: kernels change from release to release.
const Candidate& choose_as_tuned(const Proposal& proposal, const Preference& preference) {
  const bool open = preference.candidate.empty() && proposal.tuning_key;
  if (const auto name = open ? tuned_candidate(*proposal.tuning_key) : std::nullopt) {
    try {
      return choose(proposal.candidates, {*name, preference.max_workspace_bytes});
    } catch (const Error&) {
      log_line(
          concat("passing over the tuned kernel ", *name, ", which does not apply to this call"));
    }
  }
  return choose(proposal.candidates, preference);
}

bool can_meet(const Proposal& proposal, const Preference& preference) {
  return std::ranges::any_of(proposal.candidates, [&](const Candidate& candidate) {
    return candidate.applies() &&
           (preference.candidate.empty() || preference.candidate == candidate.name);
  });
}

// Only compiling tells whether a kernel's registers leave room for its work-group. If they do not,
// the problem is proposed again for a device with smaller groups, so that no operation has to know
// of this. Failing that, the kernel gives way to the next.
class Search {
 public:
  Search(Device& device, std::function<Proposal(Device&)> propose, const Preference& preference)
      : proposal(propose(device)),
        accelerator_(device.accelerator()),
        propose_(std::move(propose)),
        preference_(preference) {}

  std::pair<Candidate, Executor> prepare_best() {
    // The caller may name a candidate that an earlier search found among the smaller groups.
    if (!can_meet(proposal, preference_)) propose_for_smaller_groups(INT_MAX);
    while (true) {
      const Candidate& best = choose_as_tuned(proposal, preference_);
      try {
        return {best, best.prepare()};
      } catch (const KernelTooLarge& error) {
        proposal.candidates[&best - proposal.candidates.data()].refusal = error.what();
        propose_for_smaller_groups(error.max_group_size);
      }
    }
  }

  Proposal proposal;

 private:
  // Changes nothing if no such proposal can meet the preference.
  void propose_for_smaller_groups(int max_group_size) {
    Accelerator* smaller = accelerator_;
    while (smaller != nullptr && (smaller = smaller->with_smaller_groups()) != nullptr) {
      if (smaller->capabilities().max_group_size > max_group_size) continue;
      if (Proposal next = propose_(*smaller); can_meet(next, preference_)) {
        proposal = std::move(next);
        accelerator_ = smaller;
        return;
      }
    }
  }

  Accelerator* accelerator_;
  std::function<Proposal(Device&)> propose_;
  const Preference& preference_;
};

std::vector<Executor> prepare_zero_fills(Device& device, const std::vector<Operand>& outputs) {
  std::vector<Executor> fills;
  fills.reserve(outputs.size());
  for (const Operand& output : outputs) {
    fills.push_back(choose(candidates_on(device, ops::describe_zero_fill(output))).prepare());
  }
  return fills;
}

}  // namespace

Candidates candidates_for_empty(Device& device, const Signature& operands) {
  const auto prepare = [&device, operands]() -> Executor {
    const auto results = prepare_zero_fills(
        device, operands.used_as({Role::output, Role::optional_output, Role::in_place_output}));
    const auto side_outputs = prepare_zero_fills(device, operands.used_as({Role::side_output}));
    return [=](Stream& stream, const Call& call) {
      for (const Executor& fill : results) fill(stream, call);
      for (const Executor& fill : side_outputs) fill(stream, {call.addresses});
    };
  };
  return {{.name = "empty", .prepare = prepare}};
}

void find_plan(const Request& request, std::string_view descriptor,
               const std::function<Proposal(Device&, const Signature&)>& propose) {
  auto& device = unwrap<Device>(request.device, "device");
  non_null(request.plan, "plan");
  const lamina_plan_options options = read_options(request.options);
  const Preference preference{options.candidate != nullptr ? options.candidate : "",
                              options.max_workspace_bytes};
  const Signature signature(device, request.parameters, options.operand_names);

  const auto build = [&] {
    Search search(
        device, [&](Device& target) { return propose(target, signature); }, preference);
    auto [chosen, executor] = search.prepare_best();
    Proposal& proposal = search.proposal;
    log_line(concat(request.operation, " on ", device.name(), " uses ", chosen.name, " with ",
                    chosen.workspace_bytes, " bytes of workspace for ", signature.describe()));
    // Only the reports are kept; the closures hold a copy of the problem each.
    chosen.prepare = nullptr;
    for (Candidate& candidate : proposal.candidates) candidate.prepare = nullptr;
    return std::make_shared<const Plan>(Plan{&device, signature, std::move(proposal.candidates),
                                             std::move(chosen), std::move(executor), proposal.flops,
                                             proposal.scalable, proposal.tuning_key,
                                             cache_weight(proposal.table_bytes)});
  };
  if (!request.cached) {
    *request.plan = new lamina_plan{build()};
    return;
  }
  const std::string key = cache_key(request, device, descriptor, signature, preference);
  *request.plan = new lamina_plan{plan_cache().get(key, build)};
}

}  // namespace lamina::api

void lamina_plan_cache_clear(void) {
  lamina::api::guarded([] { lamina::api::plan_cache().clear(); });
}

double lamina_plan_cache_share(const lamina_plan* plan) {
  if (plan == nullptr) return 0;
  return static_cast<double>(plan->shared->cache_weight) / lamina::api::max_cached_plans;
}
