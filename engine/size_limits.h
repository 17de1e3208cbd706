// The largest game that the engine takes. docs/engine.md repeats these.
#pragma once

namespace engine::limit {

constexpr int kCells = 60'000;
constexpr int kMapSide = 4'096;
constexpr int kObjects = 60'000;  // Each option of a map's random choice counts.
constexpr int kPlayers = 64;
constexpr int kLayers = 128;
constexpr int kSprites = 4'096;
constexpr int kSpriteSize = 128;
constexpr int kSpriteBytes = 1 << 28;
constexpr int kPictureBytes = 1 << 28;
constexpr int kViewReach = 128;
constexpr int kBeamLength = 64;
constexpr int kRadius = 32;  // Of a neighbourhood.
constexpr int kStates = 30'000;
constexpr int kGroups = 1'024;
constexpr int kUpdaters = 1'024;
constexpr int kControls = 16;
constexpr int kLinks = 16;  // Objects attached to one avatar.
constexpr int kWorldBytes = 1 << 28;
constexpr int kSettingsDepth = 32;

}  // namespace engine::limit
