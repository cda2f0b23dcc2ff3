// The median time of one step, in robot.c and in robot.onnx, on the observations in obs.bin.
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <vector>

#include "robot.h"

using Obs = std::array<float, ROBOT_OBS_SIZE>;

template <class Step>
double Microseconds(const std::vector<Obs>& observations, Step step) {
  std::vector<double> times;
  for (int round = 0; round < 10; ++round) {
    for (const Obs& obs : observations) {
      const auto began = std::chrono::steady_clock::now();
      step(obs);
      const auto ended = std::chrono::steady_clock::now();
      times.push_back(std::chrono::duration<double, std::micro>(ended - began).count());
    }
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

int main() {
  std::vector<Obs> observations;
  Obs obs;
  FILE* file = std::fopen("obs.bin", "rb");
  while (std::fread(&obs, sizeof obs, 1, file)) observations.push_back(obs);

  robot_state state, next;
  float action[ROBOT_ACTION_SIZE];
  robot_reset(&state);
  std::printf("%f ", Microseconds(observations, [&](const Obs& now) {
                robot_step(&state, now.data(), action, nullptr);
              }));

  Ort::Env env;
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  Ort::Session session(env, "robot.onnx", options);
  const auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const auto row = [&](float* data, int64_t size) {
    const int64_t shape[] = {1, size};
    return Ort::Value::CreateTensor<float>(cpu, data, size, shape, 2);
  };
  Ort::Value in[] = {row(obs.data(), ROBOT_OBS_SIZE), row(state.values, ROBOT_STATE_SIZE)};
  Ort::Value out[] = {row(action, ROBOT_ACTION_SIZE), row(next.values, ROBOT_STATE_SIZE)};
  const char *inputs[] = {"obs", "state"}, *outputs[] = {"action", "next_state"};
  const Ort::RunOptions run;
  robot_reset(&state);
  std::printf("%f\n", Microseconds(observations, [&](const Obs& now) {
                obs = now;
                session.Run(run, inputs, in, 2, outputs, out, 2);
                state = next;
              }));
}
