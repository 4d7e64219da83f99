"""The plugins that a DeschedulerPolicy can enable."""
