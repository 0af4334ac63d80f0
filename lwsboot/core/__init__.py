"""Pod -> Group -> Launch. All of it is pure, so `run`, `plan` and `local` share it."""
