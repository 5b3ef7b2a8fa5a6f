"""Read a YAML spec, and compile its properties to a monitor."""
