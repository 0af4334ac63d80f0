"""Works out each pod's Launch from manifests, with the same code that runs in a real pod."""
