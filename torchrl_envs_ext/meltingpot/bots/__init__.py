"""Those who play a game's other places: stock bots, scripted players and users' policies."""
