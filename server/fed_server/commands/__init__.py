"""The subcommands of fed-server. Heavy imports wait until a command runs."""
