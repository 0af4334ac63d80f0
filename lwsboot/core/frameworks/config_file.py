"""Parses a framework's YAML config file."""

from collections.abc import Mapping

import yaml


def config_in(text: str | None) -> Mapping[str, object] | None:
    """Returns the settings that have a plain value, or None if the text is no YAML mapping."""
    try:
        config = yaml.safe_load(text or "")
    except (yaml.YAMLError, ValueError, RecursionError):  # The framework will say what is wrong with it.
        return None
    if not isinstance(config, dict):
        return None
    if isinstance(nested := config.get("deepspeed_config"), dict):  # accelerate takes these for flags too.
        config = {**nested, **config}
    if isinstance(variables := config.get("ENV"), dict):  # ms-swift sets these, unless the pod has them.
        config |= {f"ENV.{name}": value for name, value in variables.items()}
    return {key: value for key, value in config.items() if not isinstance(value, dict | list)}
