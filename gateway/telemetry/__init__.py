"""The listeners: logs, metrics, traces and the status page."""
