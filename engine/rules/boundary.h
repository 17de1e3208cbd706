// All that passes between the engine and a library of a user's rules. The two may come from
// different compilers, so no exception and no type of the standard library crosses.
#pragma once

#include "grid/component.h"

namespace engine {

// What `rules::Setup` asks of the engine. After a refusal, `failed` is true and results are zero.
class ForeignSetup {
 public:
  struct Schedule {
    int priority;
    Span<const int> states;
    double probability;
    int min_age;
    const char* group;
    int task;
  };

  virtual bool failed() const = 0;
  virtual void refuse(const char* problem) = 0;
  virtual uint32_t stamp() const = 0;
  virtual int players() const = 0;
  virtual void* allocate(size_t bytes) = 0;

  virtual bool has(const char* key) = 0;
  virtual double number(const char* key) = 0;
  virtual int integer(const char* key) = 0;
  virtual bool flag(const char* key) = 0;
  virtual const char* text(const char* key) = 0;
  virtual int count(const char* key) = 0;
  virtual double item(const char* key, int index) = 0;

  virtual int name(const char* text) = 0;
  virtual int state(const char* text) = 0;
  virtual int layer(const char* text) = 0;
  virtual int group(const char* text) = 0;
  virtual int hit(const char* text) = 0;
  virtual int control(const char* text) = 0;

  virtual int action(const char* text) = 0;
  virtual void beam(const char* hit, int length, int radius, const uint8_t* rgba, Beam* out) = 0;
  virtual int event(const char* text, Span<const char* const> fields) = 0;
  virtual void observe(const char* text, int variable, int size) = 0;
  virtual void updater(const Schedule& schedule) = 0;

 protected:
  ~ForeignSetup() = default;
};

// What a rule can get wrong in play. rules/foreign.cc has the words.
enum Misuse : uint8_t {
  kBadPiece,
  kBadPlayer,
  kNoAvatar,
  kStaleHandle,
  kOthersState,
  kOthersVars,
  kBadIndex,
  kOffTheMap,
  kUnknownGroup,
  kBadEventValues,
  kThrew,
  kMisuses,
};

struct ForeignType;

// The start of every component of a user's.
struct ForeignComponent {
  const ForeignType* foreign = nullptr;
  const Component* stand_in = nullptr;  // Which the engine lists, and whose variables these are.
  const Name* misuses = nullptr;
  Name own_name = kNoName;
  int kind = 0;
};

// A hook that the component lacks is null.
struct ForeignType {
  using Self = const ForeignComponent&;

  const char* name;
  uint32_t vars_size;
  ForeignComponent* (*build)(ForeignSetup& setup);
  void (*start)(Self, World&, Piece);
  void (*update)(Self, World&, Piece);
  void (*run)(Self, World&, Piece, int task);
  void (*on_enter)(Self, World&, Piece, Piece other, Name contact);
  void (*on_exit)(Self, World&, Piece, Piece other, Name contact);
  bool (*on_hit)(Self, World&, Piece, Piece shooter, Hit hit);
  void (*on_state)(Self, World&, Piece, State before);
  void (*read)(Self, World&, Piece, int variable, Span<double> out);
};

using ForeignTypes = Span<const ForeignType* const>;

}  // namespace engine
