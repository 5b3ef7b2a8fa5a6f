"""From a YAML spec to a monitor."""
