"""The Lua engine, on dmlab2d: for forks, and levels of your own."""
