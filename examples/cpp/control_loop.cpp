// A fixed-rate control loop for an option-zoo controller, on onnxruntime's C++ API.
//
//     control_loop controller.onnx [period in seconds]
//
// Replace `Robot` with your own drivers. This one talks to simulate.py over standard input and
// output. The loop allocates nothing itself: every tensor is a view of a buffer made beforehand.

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using Buffer = std::vector<float>;

// The tensors on one side of the model, each [1, size], and the memory that they view.
class Tensors {
 public:
  void Add(const char* name, const Ort::TypeInfo& type) {
    const auto shape = type.GetTensorTypeAndShapeInfo().GetShape();
    names_.emplace_back(name);
    // Moving a vector keeps its memory where it is, so earlier views stay valid.
    Buffer& buffer = buffers_.emplace_back(shape.at(1), 0.0f);
    const auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    values.push_back(Ort::Value::CreateTensor<float>(cpu, buffer.data(), buffer.size(),
                                                     shape.data(), shape.size()));
    labels.clear();
    for (const auto& each : names_) labels.push_back(each.c_str());
  }

  // Null for an optional input that the file does not have.
  Buffer* Find(const std::string& name) {
    const auto place = std::find(names_.begin(), names_.end(), name);
    return place == names_.end() ? nullptr : &buffers_[place - names_.begin()];
  }

  std::vector<const char*> labels;
  std::vector<Ort::Value> values;

 private:
  std::vector<std::string> names_;
  std::vector<Buffer> buffers_;
};

class Controller {
 public:
  explicit Controller(const char* path) : session_(env_, path, OneThread()) {
    if (Metadata("contract_version") != "1") throw std::runtime_error("unknown contract version");
    Ort::AllocatorWithDefaultOptions allocator;
    for (size_t i = 0; i < session_.GetInputCount(); ++i)
      in_.Add(session_.GetInputNameAllocated(i, allocator).get(), session_.GetInputTypeInfo(i));
    for (size_t i = 0; i < session_.GetOutputCount(); ++i)
      out_.Add(session_.GetOutputNameAllocated(i, allocator).get(), session_.GetOutputTypeInfo(i));
    obs = in_.Find("obs");
    state_ = in_.Find("state");
    noise_ = in_.Find("noise");
    action = out_.Find("action");
    next_state_ = out_.Find("next_state");
    fault = out_.Find("fault");
    uniform_count_ = std::stoul(Metadata("uniform_noise"));
    if (Buffer* mask = in_.Find("option_mask")) std::fill(mask->begin(), mask->end(), 1.0f);
    for (int i = 0; i < 3; ++i) Step();  // The first runs are slow: they set up memory.
    Reset();
  }

  std::string Metadata(const char* key) const {
    Ort::AllocatorWithDefaultOptions allocator;
    const auto value = session_.GetModelMetadata().LookupCustomMetadataMapAllocated(key, allocator);
    if (!value) throw std::runtime_error("not an option-zoo controller");
    return value.get();
  }

  void Reset() { std::fill(state_->begin(), state_->end(), 0.0f); }

  // Reads `obs`; writes `action` and `fault`.
  void Step() {
    for (size_t i = 0; noise_ && i < noise_->size(); ++i)
      (*noise_)[i] = i < uniform_count_ ? uniform_(rng_) : normal_(rng_);
    session_.Run(run_options_, in_.labels.data(), in_.values.data(), in_.values.size(),
                 out_.labels.data(), out_.values.data(), out_.values.size());
    std::copy(next_state_->begin(), next_state_->end(), state_->begin());
  }

  Buffer *obs, *action, *fault;

 private:
  static Ort::SessionOptions OneThread() {
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(1);
    return options;
  }

  Ort::Env env_{ORT_LOGGING_LEVEL_WARNING, "option-zoo"};
  Ort::Session session_;
  Ort::RunOptions run_options_;
  Tensors in_, out_;
  Buffer *state_, *next_state_, *noise_;
  size_t uniform_count_;
  std::mt19937 rng_{std::random_device{}()};
  std::uniform_real_distribution<float> uniform_;
  std::normal_distribution<float> normal_;
};

// Float32 in: 1 at an episode's start or else 0, then the observation. Float32 out: the action.
class Robot {
 public:
  Robot() {
    static std::array<char, BUFSIZ> in, out;
    std::setvbuf(stdin, in.data(), _IOFBF, in.size());
    std::setvbuf(stdout, out.data(), _IOFBF, out.size());
  }

  bool Read(bool& episode_start, Buffer& obs) {
    float flag = 0;
    const bool open = std::fread(&flag, sizeof(float), 1, stdin) == 1 &&
                      std::fread(obs.data(), sizeof(float), obs.size(), stdin) == obs.size();
    episode_start = flag != 0;
    return open;
  }

  void Write(const Buffer& action) {
    std::fwrite(action.data(), sizeof(float), action.size(), stdout);
    std::fflush(stdout);
  }
};

void Run(Controller& controller, Clock::duration period) {
  Robot robot;
  long steps = 0, missed = 0, faults = 0;
  bool episode_start = false;
  auto deadline = Clock::now();
  while (robot.Read(episode_start, *controller.obs)) {
    if (episode_start) {
      controller.Reset();
      deadline = Clock::now();
    }
    controller.Step();
    robot.Write(*controller.action);
    ++steps;
    faults += (*controller.fault)[0] != 0;
    deadline += period;
    if (const auto now = Clock::now(); now > deadline) {
      ++missed;
      deadline = now;  // Go on from here: a burst of steps to catch up would jolt the robot.
    }
    std::this_thread::sleep_until(deadline);
  }
  std::fprintf(stderr, "%ld steps, %ld missed deadlines, %ld faults\n", steps, missed, faults);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 && argc != 3) {
    std::fprintf(stderr, "usage: %s controller.onnx [period in seconds]\n", argv[0]);
    return 2;
  }
  setenv("ORT_DISABLE_TELEMETRY", "1", 0);
  try {
    Controller controller(argv[1]);
    const double period =
        std::atof(argc == 3 ? argv[2] : controller.Metadata("control_period").c_str());
    if (!(period > 0)) throw std::runtime_error("give a period above 0, in seconds");
    Run(controller, std::chrono::round<Clock::duration>(std::chrono::duration<double>(period)));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", argv[1], error.what());
    return 1;
  }
}
