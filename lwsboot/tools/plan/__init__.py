"""Manifests -> each pod's Launch, through the same code as in a real pod."""
