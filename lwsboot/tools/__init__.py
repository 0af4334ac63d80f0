"""The tools for a laptop or CI: `plan`, `inject`, `local` and `status`. No pod loads them."""
