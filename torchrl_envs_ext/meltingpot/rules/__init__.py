"""A user's own rules, in C++: finding a compiler, and compiling and loading them."""
