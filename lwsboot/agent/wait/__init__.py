"""The waits behind the gates, and what is said while they last."""
