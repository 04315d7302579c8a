"""One frozen dataclass a command. Flags, config files, the API and run.json all come from them."""
