"""Turning a TOML file into a Config and its jobs. `load.load_config` is the way in."""
