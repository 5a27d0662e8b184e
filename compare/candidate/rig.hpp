// The devices and loaded code of one worker process.
#pragma once

#include <filesystem>
#include <map>
#include <memory>

#include "compare/candidate/launcher.hpp"

namespace kassay {

struct Probe;
class Rig;

// Where CUDA code runs.
struct Platform {
  std::filesystem::path emulator_runtime;  // the stand-in libcudart; none on a GPU

  [[nodiscard]] bool is_gpu() const { return emulator_runtime.empty(); }
};

// A candidate with what it takes to run it.
struct Contender {
  const Candidate& candidate;
  Device& device;
  const Launcher& launcher;
  Rig& rig;                // which loads its partners
  Probe* probe = nullptr;  // if any
};

class Rig {
 public:
  // Nothing is loaded yet. `shared`: other threads use the same device, each on a rig of its own.
  explicit Rig(Platform platform, bool shared = false);
  ~Rig();

  // Both throw an InputError when the device or the code cannot be loaded.
  CudaDevice& cuda();
  Contender load(const Candidate& candidate);

  [[nodiscard]] bool usable() const;

 private:
  Platform platform_;
  bool shared_;
  std::unique_ptr<Device> host_;
  std::unique_ptr<CudaDevice> cuda_;
  std::map<const Candidate*, std::unique_ptr<Launcher>> launchers_;
};

}  // namespace kassay
