"""Click commands: parse, call, report. Heavy imports wait until a command runs."""
