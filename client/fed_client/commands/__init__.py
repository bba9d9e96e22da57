"""The subcommands of fed-client. Heavy imports wait until a command runs."""
