// The devices and loaded code of one worker process.
#pragma once

#include <filesystem>
#include <map>
#include <memory>

#include "compare/candidate/launcher.hpp"

namespace kassay {

// A candidate with what it takes to run it.
struct Contender {
  const Candidate& candidate;
  Device& device;
  const Launcher& launcher;
};

class Rig {
 public:
  // With an empty `emulator_runtime`, CUDA code runs on the GPU. Nothing is loaded yet.
  explicit Rig(std::filesystem::path emulator_runtime);
  ~Rig();

  // Both throw an InputError when the device or the code cannot be loaded.
  CudaDevice& cuda();
  Contender load(const Candidate& candidate);

  [[nodiscard]] bool usable() const;

 private:
  std::filesystem::path emulator_runtime_;
  std::unique_ptr<Device> host_;
  std::unique_ptr<CudaDevice> cuda_;
  std::map<const Candidate*, std::unique_ptr<Launcher>> launchers_;
};

}  // namespace kassay
