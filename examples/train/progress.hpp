// A bar on a terminal, and a few plain lines elsewhere.
#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <string>

// Follows one epoch.
class Progress {
 public:
  Progress(int epoch, int epochs, int64_t images)
      : heading_("epoch " + std::to_string(epoch) + "/" + std::to_string(epochs)),
        images_(images) {}

  void update(int64_t images_done, double loss) {
    constexpr int64_t bar_width = 30;
    const int percent = static_cast<int>(100 * images_done / images_);
    const double rate = static_cast<double>(images_done) / seconds();
    if (on_terminal_) {
      std::string bar(bar_width * images_done / images_, '#');
      bar.resize(bar_width, '-');
      std::printf("\r%s [%s] %3d%%  loss %.4f  %.0f images/s\033[K", heading_.c_str(), bar.c_str(),
                  percent, loss, rate);
    } else if (percent >= next_percent_ && percent < 100) {
      std::printf("%s %3d%%  loss %.4f  %.0f images/s\n", heading_.c_str(), percent, loss, rate);
      next_percent_ = percent / 20 * 20 + 20;
    }
    std::fflush(stdout);
  }

  // The loss has enough digits to tell any two runs apart.
  void finish(double mean_loss) const {
    const double time = seconds();
    std::printf("%s%s done  mean loss %.9f  %.0f images/s  %.2f s\n",
                on_terminal_ ? "\r\033[K" : "", heading_.c_str(), mean_loss,
                static_cast<double>(images_) / time, time);
    std::fflush(stdout);
  }

 private:
  using Clock = std::chrono::steady_clock;

  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  std::string heading_;
  int64_t images_;
  Clock::time_point start_ = Clock::now();
  bool on_terminal_ = isatty(STDOUT_FILENO) != 0;
  int next_percent_ = 20;
};
