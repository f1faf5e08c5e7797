#include "api/tuning.hpp"

#include <lamina/c/tuning.h>

#include "api/planner.hpp"
#include "core/environment.hpp"
#include "core/fork_safe_mutex.hpp"
#include "core/parallel.hpp"

namespace lamina::api {
namespace {

using tuning_file::Choices;

std::string default_path() {
  if (std::string path = environment("LAMINA_TUNING_FILE"); !path.empty()) return path;
  const std::string folder = user_folder("XDG_DATA_HOME", ".local/share");
  return folder.empty() ? "" : folder + "/tuning.txt";
}

std::string path_or_default(const char* path) {
  std::string chosen = path != nullptr ? path : default_path();
  require(!chosen.empty(), path != nullptr
                               ? "path: must not be empty"
                               : "path: there is no data folder; set LAMINA_TUNING_FILE");
  return chosen;
}

// Other releases share the file in the data folder, so one that cannot be read costs only speed.
// A file that the user has named must be right.
Choices read_default() {
  const std::string path = default_path();
  std::error_code error;
  if (!std::filesystem::exists(path, error) && !error) return {};
  try {
    return tuning_file::read(path);
  } catch (const Error& failure) {
    if (!environment("LAMINA_TUNING_FILE").empty()) throw;
    log_line(concat("ignoring the ", failure.what()));
    return {};
  }
}

struct Tuning {
  ForkSafeMutex mutex;
  std::optional<Choices> choices;  // absent until the default file is read
  Choices recorded;

  Choices& in_force() {
    if (!choices) choices = read_default();
    return *choices;
  }
};

Tuning& the_tuning() {
  static auto* const tuning = new Tuning;  // other threads may plan while the process exits
  return *tuning;
}

template <class Body>
auto with_tuning(const Body& body) {
  const std::lock_guard lock(the_tuning().mutex);
  return body(the_tuning());
}

}  // namespace

tuning_file::Key tuning_key(Device& device, std::string problem) {
  const std::string kind = device.name().substr(0, device.name().find(':'));
  // What a description ends with in brackets, such as the compiler, may differ between programs.
  const std::string model = device.description().substr(0, device.description().rfind(" ("));
  const std::string threads =
      device.accelerator() == nullptr ? concat(", threads ", num_threads()) : "";
  return {tuning_file::in_words(concat(kind, " ", model, threads)), std::move(problem)};
}

std::optional<std::string> tuned_candidate(const tuning_file::Key& key) {
  return with_tuning([&](Tuning& tuning) {
    const auto found = tuning.in_force().find(key);
    return found != tuning.in_force().end() ? std::optional(found->second) : std::nullopt;
  });
}

}  // namespace lamina::api

using namespace lamina;
using namespace lamina::api;

lamina_status lamina_tuning_record(const lamina_plan* plan) {
  return guarded([&] {
    const Plan& self = *non_null(plan, "plan").shared;
    require(self.tuning_key.has_value(), "plan: only convolutions can be tuned");
    with_tuning([&](Tuning& tuning) {
      tuning.in_force()[*self.tuning_key] = self.chosen.name;
      tuning.recorded[*self.tuning_key] = self.chosen.name;
    });
    lamina_plan_cache_clear();
  });
}

lamina_status lamina_tuning_save(const char* path) {
  return guarded([&] {
    tuning_file::add(path_or_default(path),
                     with_tuning([](Tuning& tuning) { return tuning.recorded; }));
  });
}

lamina_status lamina_tuning_load(const char* path) {
  return guarded([&] {
    Choices loaded = tuning_file::read(path_or_default(path));
    with_tuning([&](Tuning& tuning) {
      loaded.merge(tuning.in_force());
      tuning.choices = std::move(loaded);
    });
    lamina_plan_cache_clear();
  });
}

void lamina_tuning_clear(void) {
  guarded([] {
    with_tuning([](Tuning& tuning) {
      tuning.choices.emplace();
      tuning.recorded.clear();
    });
  });
  lamina_plan_cache_clear();
}

lamina_status lamina_tuning_info(const char** path, int64_t* choices) {
  return guarded([&] {
    non_null(path, "path");
    non_null(choices, "choices");
    *choices = with_tuning([](Tuning& tuning) { return std::ssize(tuning.in_force()); });
    thread_local std::string text;
    text = default_path();
    *path = text.c_str();
  });
}
