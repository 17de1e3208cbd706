// The engine without Python, for the sanitizers and for other compilers and processors.
//
//   PROGRAM play SCRIPT                  checks the digest, and that threads change nothing
//   PROGRAM fuzz SCRIPT FIRST_SEED COUNT
#include <iostream>

#include "test/script.h"
#include "vectors.h"

namespace engine::test {
namespace {

bool expect(bool holds, const char* what) {
  if (!holds) std::cout << "FAILED: " << what << '\n';
  return holds;
}

bool plays_alike(const Script& script) {
  const auto game = CompiledGame::compile(script.level, script.settings);
  const auto rows = [&](int threads, bool tiles) {
    return play(script, game,
                {.rows = 5, .threads = threads, .frames = tiles ? 30U : 4U, .tiles = tiles});
  };
  std::cout << "vectors: " << vector_instructions() << '\n';
  return expect(play(script, game, {})[0] == script.digest, "the digest is not the reference's") &&
         expect(rows(1, true) == rows(3, true), "tiles depend on the threads") &&
         expect(rows(1, false) == rows(3, false), "pixels depend on the threads");
}

int run(const std::vector<std::string>& arguments) {
  const Script script = Script::read(arguments.at(1));
  if (arguments[0] == "play") return plays_alike(script) ? 0 : 1;
  const int played = fuzz(script, std::stoi(arguments.at(2)), std::stoi(arguments.at(3)));
  std::cout << "played: " << played << '\n';
  return 0;
}

}  // namespace
}  // namespace engine::test

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape): it fails the test.
  return engine::test::run({arguments + 1, arguments + count});
}
