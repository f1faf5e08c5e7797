#include "data_files.hpp"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace {

namespace fs = std::filesystem;

// Reaches torchvision's EMNIST/raw/gzip from the folder that it was given.
constexpr int deepest_level = 3;

// The usual one comes first.
std::vector<std::string> spellings(const std::string& stem, int rank) {
  const std::string ending = "idx" + std::to_string(rank) + "-ubyte";
  const std::string dashed = stem + "-" + ending, dotted = stem + "." + ending;
  return {dashed, dashed + ".gz", dotted, dotted + ".gz"};
}

// For a file of training images, the start of its path, which the other three files share.
std::optional<std::string> prefix_of(const std::string& file) {
  for (const std::string& name : spellings("train-images", 3)) {
    if (file.ends_with(name)) return file.substr(0, file.size() - name.size());
  }
  return std::nullopt;
}

// The files of training images that are nearest to the top, by their prefixes.
std::map<std::string, fs::path> search(const fs::path& top) {
  std::map<std::string, fs::path> found;
  std::vector<fs::path> folders = {top};
  for (int level = 0; level <= deepest_level && found.empty(); ++level) {
    std::vector<fs::path> below;
    for (const fs::path& folder : folders) {
      std::error_code unreadable;
      for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
        // macOS leaves a hidden twin beside each file that it copies.
        if (entry.path().filename().string().starts_with('.')) continue;
        if (entry.is_directory(unreadable)) {
          below.push_back(entry.path());
        } else if (const auto prefix = prefix_of(entry.path())) {
          found.emplace(*prefix, entry.path());
        }
      }
    }
    folders = std::move(below);
  }
  return found;
}

std::string find_prefix(const fs::path& place) {
  if (!fs::exists(place)) fail(place, "there is no such folder or file");
  if (!fs::is_directory(place)) {
    if (const auto prefix = prefix_of(place)) return *prefix;
    fail(place, "is neither a folder nor a file named like train-images-idx3-ubyte");
  }
  const std::map<std::string, fs::path> found = search(place);
  if (found.empty()) fail(place, "holds no file named like train-images-idx3-ubyte");
  if (found.size() == 1) return found.begin()->first;
  std::string choices;
  for (const auto& [prefix, file] : found) choices += "\n  " + file.string();
  fail(place, "holds several data sets; give --data one of these files:" + choices);
}

fs::path find_file(const std::string& prefix, const std::vector<std::string>& stems, int rank) {
  for (const std::string& stem : stems) {
    for (const std::string& file : spellings(prefix + stem, rank)) {
      if (fs::is_regular_file(file)) return file;
    }
  }
  fail(spellings(prefix + stems.front(), rank).front(),
       "there is no such file, with or without .gz" +
           (stems.size() > 1 ? ", nor one named " + stems.back() : ""));
}

}  // namespace

DataFiles find_data_files(const fs::path& place) {
  const std::string prefix = find_prefix(place);
  DataFiles files;
  files.train.images = fs::is_directory(place) ? find_file(prefix, {"train-images"}, 3) : place;
  files.train.labels = find_file(prefix, {"train-labels"}, 1);
  files.test.images = find_file(prefix, {"t10k-images", "test-images"}, 3);
  files.test.labels = find_file(prefix, {"t10k-labels", "test-labels"}, 1);
  return files;
}
